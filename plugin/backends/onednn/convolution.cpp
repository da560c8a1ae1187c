#include <algorithm>

#include "backends/cpu/fallback.hpp"
#include "backends/onednn/primitives.hpp"
#include "ops/convolution/fallback.hpp"

namespace keel::onednn {
namespace {

class Convolution {
public:
    explicit Convolution(const KernelDesc& op) : op_(op) {
        const WindowAxis& deep = op.window().axes[0];
        is_flat_ = op.inputs[0].sizes[1] == 1 && op.output.sizes[1] == 1 && deep.taps == 1 && deep.pad_begin == 0;
    }

    WhyNot create() {
        const auto given = describe(channels_first(op_.inputs[0]));
        if (!given) return "the image is not f32 with strides that oneDNN takes";
        given_ = *given;
        source_ = channels_last(op_.inputs[0]);
        output_ = channels_last(op_.output);

        Shape strides, gaps, pads_begin, pads_end;
        for (std::size_t i = is_flat_ ? 1 : 0; i < image_axes; ++i) {
            const WindowAxis& axis = op_.window().axes[i];
            // The sizes say how much of a transposed convolution's end is cut, since a model may also add to it.
            const std::int64_t pad_end = op_.window().is_transposed
                                             ? (op_.inputs[0].sizes[i + 1] - 1) * axis.stride + axis.span() -
                                                   axis.pad_begin - op_.output.sizes[i + 1]
                                             : axis.pad_end;
            if (axis.pad_begin < 0 || pad_end < 0) return "oneDNN takes no negative padding";
            strides.push_back(axis.stride);
            gaps.push_back(axis.dilation - 1);
            pads_begin.push_back(axis.pad_begin);
            pads_end.push_back(pad_end);
        }
        const auto create_as = [&]<typename Primitive>(dnnl::algorithm algorithm) -> WhyNot {
            const typename Primitive::primitive_desc desc(
                engine(), dnnl::prop_kind::forward_inference, algorithm, source_,
                dnnl::memory::desc(plain_filters().sizes, Type::f32, Tag::any), output_, strides, gaps, pads_begin,
                pads_end, {}, true);
            if (!is_tuned(desc)) return "oneDNN has no tuned kernel for it on this CPU";
            filters_ = desc.weights_desc();
            primitive_ = Primitive(desc);
            return std::nullopt;
        };
        if (op_.window().is_transposed)
            return create_as.operator()<dnnl::deconvolution_forward>(dnnl::algorithm::deconvolution_direct);
        return create_as.operator()<dnnl::convolution_forward>(dnnl::algorithm::convolution_direct);
    }

    void run(const cpu::Pointers& pointers) {
        const bool direct =
            op_.expression.terms.empty() && op_.output.type == ElementType::f32 && op_.output.is_dense();
        const dnnl::memory output =
            direct ? wrap(output_, pointers.output, op_.output.offset) : dnnl::memory(output_, engine());
        execute(primitive_, {{DNNL_ARG_SRC, reordered(wrap(given_, pointers.inputs[0], op_.inputs[0].offset), source_)},
                             {DNNL_ARG_WEIGHTS, op_.has_weights() ? constant_filters(pointers) : filters(pointers)},
                             {DNNL_ARG_DST, output}});
        if (!direct) cpu::write_output(op_, pointers, static_cast<const float*>(output.get_data_handle()));
    }

private:
    TensorView channels_first(const TensorView& image) const {
        const TensorView view = image.permuted({0, 4, 1, 2, 3});
        return is_flat_ ? view.without_axis(2) : view;
    }

    dnnl::memory::desc channels_last(const TensorView& image) const {
        return {channels_first(image).sizes, Type::f32, is_flat_ ? Tag::nhwc : Tag::ndhwc};
    }

    /// Dense [N, K], seen with oneDNN's axes.
    TensorView plain_filters() const {
        const WindowParams& window = op_.window();
        TensorView view =
            TensorView::dense(ElementType::f32,
                              {window.groups, op_.output.inner_size() / window.groups, window.axes[0].taps,
                               window.axes[1].taps, window.axes[2].taps, op_.inputs[0].inner_size() / window.groups})
                .permuted({0, 1, 5, 2, 3, 4});
        if (is_flat_) view = view.without_axis(3);
        return window.groups == 1 ? view.without_axis(0) : view;
    }

    dnnl::memory filters(const cpu::Pointers& pointers) const {
        const TensorView view = plain_filters();
        const dnnl::memory plain({view.sizes, Type::f32, view.strides}, engine());
        const std::vector<float> values = cpu::filters_by_column(op_, pointers);
        std::ranges::copy(values, static_cast<float*>(plain.get_data_handle()));
        return reordered(plain, filters_);
    }

    /// Reordered into oneDNN's own layout on first use.
    const dnnl::memory& constant_filters(const cpu::Pointers& pointers) {
        dnnl::memory& kept = constants_[pointers.weights];
        if (!kept) kept = filters(pointers);
        return kept;
    }

    KernelDesc op_;
    bool is_flat_ = false;  ///< oneDNN has more kernels for two axes than for three
    dnnl::memory::desc given_;
    dnnl::memory::desc source_;
    dnnl::memory::desc filters_;
    dnnl::memory::desc output_;
    dnnl::primitive primitive_;
    std::map<const std::byte*, dnnl::memory> constants_;
};

}  // namespace

Attempt try_convolution(const KernelDesc& op) {
    auto convolution = std::make_shared<Convolution>(op);
    if (auto reason = convolution->create()) return {reason};
    return {.body = [convolution](const cpu::Pointers& pointers) { convolution->run(pointers); }};
}

}  // namespace keel::onednn
