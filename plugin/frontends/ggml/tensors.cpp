#include "frontends/ggml/tensors.hpp"

#include <algorithm>
#include <utility>

#include "base/elements.hpp"

namespace keel::ggml {

bool has_view(const ggml_tensor* tensor) {
    if (!known_types().contains(tensor->type) || root_of(tensor)->type != tensor->type) return false;
    const ElementType type = type_of(tensor);
    const bool has_whole_blocks = !is_block(type) || (tensor->ne[0] % block_format(type).length == 0 &&
                                                      std::cmp_equal(tensor->nb[0], block_format(type).bytes));
    const std::size_t alignment = is_block(type) && block_format(type).scale_bytes() == 2 ? 2 : bytes_for(type, 1);
    return has_whole_blocks && tensor->view_offs % alignment == 0 &&
           std::ranges::all_of(tensor->nb, [&](std::size_t stride) { return stride % alignment == 0; });
}

TensorView view_of(const ggml_tensor* tensor) {
    const ElementType type = type_of(tensor);
    const auto counted = [&](std::size_t bytes) { return static_cast<std::int64_t>(bytes / bytes_for(type, 1)); };
    return {type,
            shape_of(tensor),
            {counted(tensor->nb[3]), counted(tensor->nb[2]), counted(tensor->nb[1]),
             is_block(type) ? 1 : counted(tensor->nb[0])},
            tensor->view_src != nullptr ? counted(tensor->view_offs) : 0};
}

bool broadcasts_to(const Shape& shape, const Shape& target) {
    return std::ranges::equal(shape, target, [](auto own, auto whole) { return own == 1 || own == whole; });
}

TensorView in_repeats(const TensorView& view, const Shape& smaller) {
    TensorView split{view.type, {}, {}, view.offset};
    for (std::size_t axis = 0; axis < view.rank(); ++axis) {
        split.sizes.insert(split.sizes.end(), {view.sizes[axis] / smaller[axis], smaller[axis]});
        split.strides.insert(split.strides.end(), {view.strides[axis] * smaller[axis], view.strides[axis]});
    }
    return split;
}

TensorView repeated(const TensorView& view, const Shape& shape) {
    return in_repeats(view, view.sizes).broadcast_to(in_repeats(TensorView::dense(view.type, shape), view.sizes).sizes);
}

std::pair<std::size_t, std::size_t> reach_of(const TensorView& view) {
    if (is_block(view.type)) return reach_of(as_stored(view));
    const std::int64_t end = view.count() == 0 ? view.offset : view.block_offset(view.count() - 1, 0) + 1;
    return {bytes_for(view.type, view.offset), bytes_for(view.type, end)};
}

bool has_no_work(const ggml_tensor* node) {
    constexpr ggml_op names_memory[] = {GGML_OP_NONE, GGML_OP_RESHAPE, GGML_OP_VIEW, GGML_OP_PERMUTE,
                                        GGML_OP_TRANSPOSE};
    return std::ranges::count(names_memory, node->op) != 0 || (node->flags & GGML_TENSOR_FLAG_COMPUTE) == 0 ||
           std::ranges::count((node->op == GGML_OP_SET_ROWS ? node->src[0] : node)->ne, 0) != 0;
}

}  // namespace keel::ggml
