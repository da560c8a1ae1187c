#include "backends/onednn/primitives.hpp"

namespace keel::onednn {

const dnnl::engine& engine() {
    static const dnnl::engine cpu_engine(dnnl::engine::kind::cpu, 0);
    return cpu_engine;
}

void execute(const dnnl::primitive& primitive, const std::unordered_map<int, dnnl::memory>& arguments) {
    dnnl::stream stream(engine());
    primitive.execute(stream, arguments);
    stream.wait();
}

std::optional<dnnl::memory::desc> describe(const TensorView& view) {
    if (view.type != ElementType::f32 || view.count() == 0 || view.rank() > DNNL_MAX_NDIMS) return std::nullopt;
    Shape strides = view.is_dense() ? TensorView::dense(view.type, view.sizes).strides : view.strides;
    for (std::size_t axis = 0; axis < view.rank(); ++axis) {
        if (strides[axis] > 0) continue;
        if (view.sizes[axis] > 1) return std::nullopt;
        strides[axis] = view.count();
    }
    const dnnl::memory::desc desc(view.sizes, dnnl::memory::data_type::f32, strides, true);
    return desc ? std::optional(desc) : std::nullopt;
}

dnnl::memory wrap(const dnnl::memory::desc& desc, const std::byte* data, std::int64_t offset) {
    return {desc, engine(), const_cast<std::byte*>(data) + offset * std::int64_t{sizeof(float)}};
}

}  // namespace keel::onednn
