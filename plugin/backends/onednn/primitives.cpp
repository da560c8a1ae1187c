#include "backends/onednn/primitives.hpp"

namespace keel::onednn {

const dnnl::engine& engine() {
    static const dnnl::engine cpu_engine(dnnl::engine::kind::cpu, 0);
    return cpu_engine;
}

void execute(const dnnl::primitive& primitive, const Arguments& arguments) {
    dnnl::stream stream(engine());
    primitive.execute(stream, arguments);
    stream.wait();
}

dnnl::memory reordered(const dnnl::memory& from, const dnnl::memory::desc& wanted) {
    if (from.get_desc() == wanted) return from;
    dnnl::memory to(wanted, engine());
    execute(dnnl::reorder(from, to), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
    return to;
}

std::optional<dnnl::memory::desc> describe(const TensorView& view) {
    if (view.type != ElementType::f32 || view.count() == 0 || view.rank() > DNNL_MAX_NDIMS) return std::nullopt;
    Shape strides = view.is_dense() ? TensorView::dense(view.type, view.sizes).strides : view.strides;
    for (std::size_t axis = 0; axis < view.rank(); ++axis) {
        if (strides[axis] > 0) continue;
        if (view.sizes[axis] > 1) return std::nullopt;
        strides[axis] = view.count();
    }
    const dnnl::memory::desc desc(view.sizes, Type::f32, strides, true);
    return desc ? std::optional(desc) : std::nullopt;
}

dnnl::memory wrap(const dnnl::memory::desc& desc, const std::byte* data, std::int64_t offset) {
    return {desc, engine(), const_cast<std::byte*>(data) + offset * std::int64_t{sizeof(float)}};
}

}  // namespace keel::onednn
