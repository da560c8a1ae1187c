#include "ops/detection/boxes.hpp"

#include "base/limits.hpp"

#include "ops/input_shapes.hpp"

namespace keel {

const Shape& require_shape(const Value& input, std::string_view name, const Shape& wanted) {
    if (input.type == ElementType::f64) refuse("Keel cannot compute it in f64");
    check_input_shape(input, wanted, name);
    return input.shape();
}

std::int64_t quotient_of(std::int64_t size, std::int64_t divisor, std::string_view name) {
    if (size == dynamic_dim || divisor == dynamic_dim) return dynamic_dim;
    if (divisor == 0 || size % divisor != 0) refuse("{} is {}, which is no multiple of {}", name, size, divisor);
    return size / divisor;
}

TensorRef columns(const TensorRef& tensor, std::int64_t first, std::int64_t count, std::int64_t step) {
    return tensor.viewed(tensor.view.sliced(tensor.view.rank() - 1, first, count, step));
}

TensorRef with_axis(const TensorRef& tensor, std::size_t axis) {
    return tensor.viewed(tensor.view.with_new_axis(axis));
}

TensorRef permuted(const TensorRef& tensor, const Shape& order) {
    return tensor.viewed(tensor.view.permuted(order));
}

TensorRef point(double x, double y) {
    return float_list({static_cast<float>(x), static_cast<float>(y)});
}

TensorRef grid_of(std::int64_t rows, std::int64_t columns) {
    const TensorView view = TensorView::dense(ElementType::f32, {2, rows, columns});
    limits::check_table_length(view.count());
    std::vector<float> planes(view.count());
    for (std::int64_t cell = 0; cell < rows * columns; ++cell) {
        const std::int64_t row = cell / columns;
        planes[cell] = static_cast<float>(cell % columns);
        planes[rows * columns + cell] = static_cast<float>(row);
    }
    return float_list(planes).viewed(view.with_axis_last(0));
}

TensorRef least_first(Lowering& lowering, const TensorRef& keys, std::int64_t count) {
    if (keys.view.inner_size() > std::numeric_limits<std::int32_t>::max())
        refuse("it has {} boxes, which is more than Keel ranks", keys.view.inner_size());
    Shape shape = keys.view.sizes;
    shape.back() = count;
    TensorRef places = lowering.allocate(ElementType::i32, shape);
    // Never an argmax, which would be one more program for a request that finds a single box.
    lowering.emit({.params = TopKParams{{.smallest_first = true}}}, {keys}, places);
    return places;
}

TensorRef best_first(Lowering& lowering, const TensorRef& scores, std::int64_t count) {
    Calculation of(lowering);
    return least_first(lowering, of.result(apply(ScalarOp::negate, {of(scores)})), count);
}

TensorRef present_first(Lowering& lowering, const TensorRef& scores, std::int64_t count) {
    Calculation of(lowering);
    const Quantity score = of(scores);
    return least_first(lowering, of.result(where(equals(score, score), 0, 1)), count);
}

TensorRef pick(Lowering& lowering, const TensorRef& list, const TensorRef& places) {
    const std::size_t axis = places.view.rank() - 1;
    if (list.view.rank() == places.view.rank()) return gather_elements(lowering, list, axis, places);
    return gather_elements(lowering, list, axis,
                           broadcast(as_column(places), joined({places.view.sizes, {list.view.inner_size()}})));
}

TensorRef count_present(Lowering& lowering, const TensorRef& scores) {
    Calculation of(lowering);
    const Quantity score = of(scores);
    return reduce_along(lowering, Reduction::sum, of.result(equals(score, score), ElementType::i32),
                        {std::ssize(scores.view.sizes) - 1});
}

TensorRef padded(Lowering& lowering, const TensorRef& list, std::size_t axis, std::int64_t length, double value) {
    Shape shape = list.view.sizes;
    const std::int64_t own = std::exchange(shape[axis], length);
    if (own == length) return list;
    TensorRef whole = lowering.allocate(storage_type(list.view.type), shape);
    const TensorView rest = whole.view.sliced(axis, own, length - own);
    lowering.copy(list, whole.viewed(whole.view.sliced(axis, 0, own)));
    lowering.copy(filled(rest.type, rest.sizes, value), whole.viewed(rest));
    return whole;
}

Survivors suppress_best(Lowering& lowering, const TensorRef& boxes, const TensorRef& scores, std::int64_t count,
                        const SuppressionParams& params) {
    const TensorRef all = broadcast(boxes, joined({scores.view.sizes, {boxes.view.inner_size()}}));
    Survivors best{.places = best_first(lowering, scores, count)};
    best.boxes = pick(lowering, all, best.places);
    const TensorRef given = pick(lowering, scores, best.places);
    best.scores = lowering.allocate(ElementType::f32, given.view.sizes);
    lowering.emit({.params = params}, {best.boxes, given}, best.scores);
    return best;
}

Corners regressed(Corners box, Quantity shift, Quantity growth, double margin) {
    const Quantity size = box.high - box.low + margin;
    const Quantity centre = shift * size + (box.low + size * 0.5);
    const Quantity half = apply(ScalarOp::exp, {growth}) * size * 0.5;
    return {centre - half, centre + half};
}

TensorRef terminated(Lowering& lowering, const TensorRef& records, const TensorRef& scores, std::int64_t length) {
    const TensorRef rows = padded(lowering, records, records.view.rank() - 2, length, 0);
    const TensorRef counts = count_present(lowering, scores);
    Calculation of(lowering);
    const Quantity row = of.exact(as_column(counting(length)));
    const Quantity count = of.exact(as_column(counts));
    const Quantity is_end = equals(row, count) & equals(of(float_counting(rows.view.inner_size())), 0);
    return of.result(where(row < count, of(rows), where(is_end, -1, 0)));
}

}  // namespace keel
