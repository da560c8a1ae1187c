#include "ops/alias/aliases.hpp"

#include <algorithm>
#include <utility>

namespace keel {
namespace {

/// Nothing, where an axis of `view` would run across a gap in `whole`.
std::optional<TensorView> seen_through(TensorView whole, TensorView view) {
    if (whole.type == ElementType::u8) return view;
    // A computed float of any type is kept as f32.
    if (is_float(view.type)) view.type = whole.type;
    if (whole.is_dense()) {
        view.offset += whole.offset;
        return view;
    }
    merge_axes({&whole}, 0);
    const Shape steps = TensorView::dense(whole.type, whole.sizes).strides;
    Shape reached(whole.rank());
    const std::int64_t start = std::exchange(view.offset, whole.offset);
    for (std::size_t axis = 0; axis < whole.rank(); ++axis) {
        reached[axis] = start / steps[axis] % whole.sizes[axis];
        view.offset += reached[axis] * whole.strides[axis];
    }
    for (std::size_t own = 0; own < view.rank(); ++own) {
        std::int64_t& stride = view.strides[own];
        if (view.sizes[own] <= 1 || stride == 0) continue;
        const auto axis =
            std::ranges::find_if(steps, [&](std::int64_t step) { return step <= stride; }) - steps.begin();
        reached[axis] += stride / steps[axis] * (view.sizes[own] - 1);
        if (stride % steps[axis] != 0 || reached[axis] >= whole.sizes[axis]) return std::nullopt;
        stride = stride / steps[axis] * whole.strides[axis];
    }
    return view;
}

}  // namespace

TensorRef dense_copy(Lowering& lowering, const TensorRef& tensor) {
    TensorRef dense = lowering.allocate(tensor.view.type, tensor.view.sizes);
    lowering.copy(tensor, dense);
    return dense;
}

TensorRef part_of(Lowering& lowering, TensorRef whole, const TensorView& view) {
    while (true) {
        if (const auto seen = seen_through(whole.view, view)) return whole.viewed(*seen);
        whole = dense_copy(lowering, whole);
    }
}

void Alias::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    outputs[0].tensor = part_of(lowering, inputs[0].tensor, view);
}

}  // namespace keel
