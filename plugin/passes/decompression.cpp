#include "passes/decompression.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "base/elements.hpp"
#include "ops/steps.hpp"
#include "ops/view/views.hpp"

namespace keel {
namespace {

bool is_e8m0(float scale) {
    return std::isnan(scale) || (scale >= 0x1p-127F && scale <= 0x1p127F);
}

bool are_finite(const std::vector<float>& values) {
    return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

TensorView along(const TensorView& view, const Shape& axes) {
    TensorView result{view.type, {}, {}, view.offset};
    for (const std::int64_t axis : axes) {
        result.sizes.push_back(view.sizes[axis]);
        result.strides.push_back(view.strides[axis]);
    }
    return result;
}

/// The size and the stride of some axes as one, if they are evenly spaced.
std::optional<TensorView> as_one_axis(const TensorView& view, const Shape& axes) {
    const TensorView part = along(view, axes);
    return part.reshaped({part.count()});
}

/// A copy keeps the element type, so that narrow weights stay narrow.
std::optional<TensorRef> reshaped(const TensorRef& tensor, const Shape& shape) {
    const TensorView& view = tensor.view;
    if (const auto same_place = view.reshaped(shape)) return tensor.viewed(*same_place);
    if (bit_width(view.type) < 8) return std::nullopt;
    const auto width = static_cast<std::int64_t>(bytes_for(view.type, 1));
    TensorRef copy = TensorRef::on_host(view.type, shape);
    for (std::int64_t i = 0, count = view.count(); i < count; ++i)
        std::copy_n(tensor.storage->host + view.block_offset(i, 0) * width, width, copy.writable() + i * width);
    return copy;
}

/// `tensor` holds codes, scales or zero points, and has the shape from which `views` make the filters, the last first.
/// It becomes [N, taps, channels], or [N, K] where either is 1. Nothing, where strides cannot express that.
std::optional<TensorRef> as_filter_matrix(const Graph& graph, const Convolution& convolution,
                                          const std::vector<ValueId>& views, TensorRef tensor) {
    for (const ValueId result : std::views::reverse(views)) {
        const auto view = follow_view(graph, result, tensor.view);
        const auto next = view ? tensor.viewed(*view) : reshaped(tensor, graph.values[result].shape());
        if (!next) return std::nullopt;
        tensor = *next;
    }
    tensor.view = convolution.by_column(tensor.view);
    const std::int64_t columns = tensor.view.sizes[0] * tensor.view.sizes[1];
    const std::int64_t channels = tensor.view.inner_size();
    const std::int64_t taps = tensor.view.count() / columns / channels;
    return reshaped(tensor,
                    taps == 1 || channels == 1 ? Shape{columns, taps * channels} : Shape{columns, taps, channels});
}

/// The codes, the scales and the zeros as views of one shape, which follow the views of the chain together. Scales
/// change from group to group, so their axes cannot be joined: an axis of the weights is a list of these views' axes.
class Decompression {
public:
    Decompression(Graph& graph, const Chain& chain) : graph_(graph), chain_(chain), codes_(graph.fold(chain.codes)) {}

    /// Up to the end of the chain's arithmetic.
    bool start() {
        for (const ValueId result : std::views::reverse(chain_.views_of_codes)) {
            const auto view = follow_view(graph_, result, codes_.view);
            if (!view) return false;
            codes_.view = *view;
        }
        if (chain_.scales) scales_ = broadcast(graph_.fold(*chain_.scales), codes_.view.sizes);
        if (chain_.zeros) zeros_ = broadcast(graph_.fold(*chain_.zeros), codes_.view.sizes);
        list_axes();
        return cpu::has_decoder(codes_.view.type);
    }

    bool arrange(const MatrixForm& form) {
        for (const ValueId result : std::views::reverse(chain_.views)) {
            const Node& node = graph_.producer(result);
            if (node.as<Transpose>() != nullptr) {
                transpose(Transpose::order(gather_inputs(node, graph_.values)));
            } else if (!(node.as<Reshaping>() != nullptr ? reshape(graph_.values[result].shape()) : slice(result))) {
                return false;
            }
        }
        if (!reshape(form.shape)) return false;
        if (!form.depth_is_last) transpose({0, 2, 1});
        return true;
    }

    bool arrange(const Convolution& convolution) {
        for (TensorRef* tensor : tensors()) {
            const auto matrix = as_filter_matrix(graph_, convolution, chain_.views, *tensor);
            if (!matrix) return false;
            *tensor = *matrix;
        }
        list_axes();
        const Shape& sizes = codes_.view.sizes;
        return reshape({1, sizes[0], codes_.view.count() / sizes[0]});
    }

    /// The axes are [matrices, N, K] by now.
    std::shared_ptr<const Weights> weights() const {
        const Shape& depth = axes_[2];
        const std::size_t split = first_axis_in_group(depth);
        const Shape groups = sizes_between(depth, 0, split);
        const auto matrices = as_one_axis(codes_.view, axes_[0]);
        if (!matrices) return nullptr;
        cpu::WeightSource source{.data = codes_.storage->host,
                                 .codes = along(codes_.view, {}),
                                 .matrices = matrices->sizes[0],
                                 .matrix_stride = matrices->strides[0]};
        for (const Shape& axes : {axes_[1], groups, sizes_between(depth, split, depth.size())}) {
            const auto axis = as_one_axis(codes_.view, axes);
            if (!axis) return nullptr;
            source.codes.sizes.push_back(axis->sizes[0]);
            source.codes.strides.push_back(axis->strides[0]);
        }

        const Shape each_group = joined({axes_[0], axes_[1], groups});
        if (bit_width(source.codes.type) <= 8) read_scales(source, each_group);
        if (zeros_.storage && !read_zeros(source, each_group)) return nullptr;
        if (chain_.codebook && !read_codebook(source)) return nullptr;
        const WeightLayout layout = cpu::layout_for(source);
        return std::make_shared<Weights>(Weights{std::move(source), layout, codes_.storage});
    }

private:
    std::vector<TensorRef*> tensors() {
        std::vector<TensorRef*> present = {&codes_, &scales_, &zeros_};
        std::erase_if(present, [](const TensorRef* tensor) { return !tensor->storage; });
        return present;
    }

    void list_axes() {
        axes_.clear();
        for (std::int64_t axis = 0; axis < std::ssize(codes_.view.sizes); ++axis)
            axes_.push_back(codes_.view.sizes[axis] == 1 ? Shape{} : Shape{axis});
    }

    void transpose(const Shape& order) {
        std::vector<Shape> axes;
        for (const std::int64_t axis : order) axes.push_back(axes_[axis]);
        axes_ = axes;
    }

    /// Leaves `outer` steps on an axis of the views, and gives a new axis that runs within each step.
    std::int64_t split(std::int64_t axis, std::int64_t outer) {
        for (TensorRef* tensor : tensors()) {
            TensorView& view = tensor->view;
            const std::int64_t inner = std::exchange(view.sizes[axis], outer) / outer;
            const std::int64_t stride = view.strides[axis];
            view.strides[axis] *= inner;
            view.sizes.push_back(inner);
            view.strides.push_back(stride);
        }
        return std::ssize(codes_.view.sizes) - 1;
    }

    bool reshape(const Shape& shape) {
        Shape sources;
        for (const Shape& axis : axes_) sources.insert(sources.end(), axis.begin(), axis.end());
        axes_.assign(shape.size(), {});
        std::size_t next = 0;
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            for (std::int64_t left = shape[axis]; left > 1;) {
                const std::int64_t source = sources[next];
                const std::int64_t size = codes_.view.sizes[source];
                if (std::max(size, left) % std::min(size, left) != 0) return false;
                if (size > left) {
                    sources[next] = split(source, left);
                } else {
                    ++next;
                }
                axes_[axis].push_back(source);
                left /= std::min(size, left);
            }
        }
        return true;
    }

    /// Where an axis is made of several, the slice must take whole steps of the outermost.
    bool slice(ValueId result) {
        const TensorView whole =
            TensorView::dense(ElementType::f32, graph_.values[graph_.producer(result).inputs[0]].shape());
        const auto part = follow_view(graph_, result, whole);
        if (!part || part->rank() != whole.rank()) return false;
        for (std::size_t axis = 0; axis < whole.rank(); ++axis) {
            const std::int64_t start = part->offset / whole.strides[axis] % whole.sizes[axis];
            const std::int64_t length = part->sizes[axis];
            const std::int64_t step = length == 1 ? 1 : part->strides[axis] / whole.strides[axis];
            // A StridedSlice that drops one axis and adds another keeps the rank, and moves the axes between them.
            const std::int64_t last = start + (length - 1) * step;
            if (step == 0 || last < 0 || last >= whole.sizes[axis] ||
                (length > 1 && step * whole.strides[axis] != part->strides[axis]))
                return false;
            if (length == whole.sizes[axis] && step == 1) continue;
            const std::int64_t outermost = axes_[axis][0];
            const std::int64_t inner = whole.sizes[axis] / codes_.view.sizes[outermost];
            if (inner != 1 && (step != 1 || start % inner != 0 || length % inner != 0)) return false;
            for (TensorRef* tensor : tensors())
                tensor->view = tensor->view.sliced(outermost, start / inner, length / inner, step);
            if (length == inner) axes_[axis].erase(axes_[axis].begin());
        }
        return true;
    }

    /// A group is the last axes of K along which only the codes change, and by one stride. It may be a single weight.
    std::size_t first_axis_in_group(const Shape& depth) const {
        std::size_t first = depth.size();
        for (; first > 0; --first) {
            const auto varies = [&](const TensorRef& tensor) {
                return tensor.storage && tensor.view.strides[depth[first - 1]] != 0;
            };
            if (varies(scales_) || varies(zeros_) ||
                !as_one_axis(codes_.view, sizes_between(depth, first - 1, depth.size())))
                break;
        }
        return first;
    }

    void read_scales(cpu::WeightSource& source, const Shape& each_group) const {
        source.scales = scales_.storage ? scales_.viewed(along(scales_.view, each_group)).floats()
                                        : std::vector<float>(along(codes_.view, each_group).count(), 1);
        for (float& scale : source.scales) scale *= chain_.factor;
        source.has_exponent_scales =
            scales_.storage && scales_.view.type == ElementType::f8e8m0 && std::ranges::all_of(source.scales, is_e8m0);
    }

    bool read_zeros(cpu::WeightSource& source, const Shape& each_group) const {
        const ElementType type = source.codes.type;
        std::vector<float> zeros = zeros_.viewed(along(zeros_.view, each_group)).floats();
        if (!is_integer(type) || !are_finite(zeros)) return false;
        const auto is_code = [&](float zero) { return static_cast<float>(float_to_integer(type, zero)) == zero; };
        if (!std::ranges::all_of(zeros, is_code)) {
            source.real_zeros = std::move(zeros);
            return true;
        }
        if (std::ranges::count(zeros, zeros[0]) == std::ssize(zeros)) zeros.resize(1);
        for (const float zero : zeros) source.zeros.push_back(static_cast<int>(zero));
        return true;
    }

    /// Padding has code 0, so a value that is not finite would spoil every sum.
    bool read_codebook(cpu::WeightSource& source) const {
        source.codebook = graph_.fold(*chain_.codebook).floats();
        const std::size_t all_codes = std::size_t{1} << bit_width(codes_.view.type);
        if (source.codebook.size() > all_codes) source.codebook.resize(all_codes);
        if (!are_finite(source.codebook)) return false;
        if (source.codebook.size() == all_codes) return true;
        // An index past the end is left to folding, which refuses it.
        const TensorRef& stored = graph_.fold(chain_.codes);
        for (std::int64_t row = 0, rows = stored.view.block_count(1); row < rows; ++row) {
            const std::int64_t first = stored.view.block_offset(row, 1);
            for (std::int64_t i = 0; i < stored.view.inner_size(); ++i) {
                if (load_bits(stored.view.type, stored.storage->host, first + i * stored.view.inner_stride()) >=
                    source.codebook.size())
                    return false;
            }
        }
        return true;
    }

    Graph& graph_;
    const Chain& chain_;
    TensorRef codes_;
    TensorRef scales_;
    TensorRef zeros_;
    std::vector<Shape> axes_;  ///< for each axis so far, the axes of the views that make it up
};

}  // namespace

std::shared_ptr<const Weights> as_matrices(Graph& graph, const Chain& chain, const MatrixForm& form) {
    Decompression decompression(graph, chain);
    return decompression.start() && decompression.arrange(form) ? decompression.weights() : nullptr;
}

std::shared_ptr<const Weights> as_filters(Graph& graph, const Chain& chain, const Convolution& convolution) {
    Decompression decompression(graph, chain);
    return decompression.start() && decompression.arrange(convolution) ? decompression.weights() : nullptr;
}

}  // namespace keel
