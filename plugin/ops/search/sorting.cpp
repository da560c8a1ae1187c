#include "ops/search/sorting.hpp"

#include <limits>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

using enum ElementType;

class Search : public Operation {
public:
    explicit Search(const SearchAttributes& params) : params_(params), values_(params.values_first ? 0 : 1) {}

    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override {
        return params_.index_type;
    }
    bool rounds_output() const override { return false; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Shape& sorted = inputs[1 - values_].shape();
        const Shape& values = inputs[values_].shape();
        const auto rows_of = [](const Shape& shape) { return sizes_between(shape, 0, shape.size() - 1); };
        if (sorted.size() != 1 && (params_.values_first || sorted.empty() || values.empty() ||
                                   !shapes_agree(rows_of(sorted), rows_of(values))))
            refuse("values of shape {} cannot be sought in shape {}", shape_text(values), shape_text(sorted));
        if (params_.index_type == ElementType::i32 && sorted.back() > std::numeric_limits<std::int32_t>::max())
            refuse("i32 cannot index an axis of size {}", sorted.back());
        return {values};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        TensorRef sorted = inputs[1 - values_].tensor;
        TensorRef values = inputs[values_].tensor;
        const auto has = [&](ElementType type) { return sorted.view.type == type || values.view.type == type; };
        if (is_integer(sorted.view.type) != is_integer(values.view.type) ||
            (has(ElementType::u64) && sorted.view.type != values.view.type)) {
            const ElementType common =
                has(ElementType::f64) || has(ElementType::u64) ? ElementType::f64 : ElementType::f32;
            sorted = in_type(lowering, sorted, common);
            values = in_type(lowering, values, common);
        }
        outputs[0].tensor = search_rows(lowering, sorted, values, params_.after_equals, params_.index_type);
    }

private:
    SearchAttributes params_;
    std::size_t values_;
};

}  // namespace

TensorRef sorting_order(Lowering& lowering, const TensorRef& rows, std::int64_t count) {
    Shape shape = rows.view.sizes;
    shape.back() = count;
    TensorRef order = lowering.allocate(i64, shape);
    lowering.emit({.params = ranking_params(count, {.smallest_first = true})}, {rows}, order);
    return order;
}

TensorRef look_up(Lowering& lowering, const TensorRef& vector, const TensorRef& indices) {
    TensorRef output = lowering.allocate(storage_type(vector.view.type), indices.view.sizes);
    lowering.emit({.params = GatherParams{.axis = {vector.view.sizes[0], vector.view.strides[0]}}},
                  {broadcast(vector.viewed(vector.view.without_axis(0)), indices.view.sizes), indices}, output);
    return output;
}

TensorRef search_rows(Lowering& lowering, const TensorRef& sorted, const TensorRef& values, bool after_equals,
                      ElementType index_type) {
    const Shape& shape = values.view.sizes;
    if (sorted.view.inner_size() == 0) return filled(index_type, shape, 0);
    const std::size_t last = sorted.view.rank() - 1;
    const TensorView firsts = last == 0 ? sorted.view.without_axis(0) : sorted.view.sliced(last, 0, 1);
    TensorRef output = lowering.allocate(index_type, shape);
    lowering.emit({.params = SearchParams{{sorted.view.inner_size(), sorted.view.inner_stride()}, after_equals}},
                  {broadcast(sorted.viewed(firsts), shape), values}, output);
    return output;
}

TensorRef in_type(Lowering& lowering, const TensorRef& tensor, ElementType type) {
    if (tensor.view.type == type) return tensor;
    Expression conversion = operands_for({tensor});
    conversion.apply(ScalarOp::convert, {0}, type);
    return compute(lowering, conversion, {tensor});
}

TensorRef checked_indices(Lowering& lowering, const TensorRef& indices, std::int64_t size) {
    const std::vector<TensorRef> tensors = {indices, TensorRef::from_integers(i64, {}, {size})};
    Expression forward = operands_for(tensors);
    const int index = forward.apply(ScalarOp::convert, {0}, i64);
    const int is_negative = forward.apply(ScalarOp::less, {index, add_literal(forward, i64, 0)}, ElementType::boolean);
    forward.apply(ScalarOp::select, {is_negative, 1, index}, i64);
    const TensorRef places = compute(lowering, forward, tensors);

    // A gather that does not move gives each index back, and reports one that is too large.
    TensorRef output = lowering.allocate(i64, places.view.sizes);
    lowering.emit({.params = GatherParams{.axis = {size, 0}}}, {places, places}, output);
    return output;
}

OperationPtr make_search(const SearchAttributes& params) {
    return std::make_shared<Search>(params);
}

}  // namespace keel
