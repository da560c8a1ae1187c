#include "graph/operation.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include "backends/cpu/fallback.hpp"
#include "base/errors.hpp"
#include "base/limits.hpp"

namespace keel {

Shape Value::integers() const {
    if (!has_data()) throw Undecided{};
    if (tensor.view.count() > limits::list_length)
        refuse("a list of {} numbers is more than the {} that Keel takes", tensor.view.count(), limits::list_length);
    Shape values = tensor.integers();
    // As a size or a bound, a u64 past the range of i64 is only very large. It does not count from the end.
    if (tensor.view.type == ElementType::u64)
        std::ranges::replace_if(values, [](auto bits) { return bits < 0; }, std::numeric_limits<std::int64_t>::max());
    return values;
}

Shape Value::sizes() const {
    Shape list = has_data() ? positive_or_dynamic(tensor.integers()) : known_sizes;
    list.resize(element_count(shape()), dynamic_dim);
    return list;
}

std::int64_t Value::integer() const {
    const Shape values = integers();
    if (values.size() != 1) refuse("an input that must be one number has shape {}", shape_text(shape()));
    return values[0];
}

void Lowering::emit(KernelDesc op, const std::vector<TensorRef>& inputs, const TensorRef& output,
                    const std::shared_ptr<const Weights>& weights) {
    if (output.view.count() == 0) return;
    for (const TensorRef& input : inputs) op.inputs.push_back(input.view);
    op.output = output.view;
    if (weights) op.weights = weights->layout;
    submit(std::move(op), inputs, output, weights);
}

void Lowering::copy(const TensorRef& from, const TensorRef& to) {
    emit({.params = CopyParams{}, .expression = Expression::identity(from.view.type)}, {from}, to);
}

TensorRef Lowering::reshape(const TensorRef& tensor, const Shape& shape) {
    if (const auto view = tensor.view.reshaped(shape)) return tensor.viewed(*view);
    const TensorRef dense = allocate(storage_type(tensor.view.type), tensor.view.sizes);
    copy(tensor, dense);
    return dense.viewed(TensorView::dense(dense.view.type, shape));
}

TensorRef Lowering::allocate_for(const Value& value, const Shape& order) {
    if (order.empty()) return allocate_for(value);
    const TensorView transposed = TensorView::dense(storage_type(value.type), value.shape()).permuted(order);
    const TensorRef dense = allocate(transposed.type, transposed.sizes);
    return dense.viewed(dense.view.permuted(inverse_order(order)));
}

void Lowering::assign(std::size_t /*variable*/, const TensorRef& /*tensor*/) {
    fail("only a request has state");
}

CacheSpace Lowering::extend(const CacheAddition& /*addition*/) {
    fail("only a request has state");
}

Values Lowering::call(const Graph& /*body*/, const Values& /*inputs*/) {
    fail("only a request runs a body");
}

TensorRef Lowering::to_host(const TensorRef& tensor) {
    if (!tensor.is_on_host()) fail("only a request reads a tensor back");
    return tensor;
}

TensorRef Lowering::draw(std::optional<std::uint64_t> /*key*/, std::uint64_t /*blocks*/) {
    fail("only a request draws random numbers");
}

void HostLowering::submit(KernelDesc op, const std::vector<TensorRef>& inputs, const TensorRef& output,
                          const std::shared_ptr<const Weights>& /*weights*/) {
    cpu::Pointers pointers{.output = output.writable()};
    for (const TensorRef& input : inputs) pointers.inputs.push_back(input.storage->host);
    cpu::run(op, {}, pointers);
}

std::size_t normalise_axis(std::int64_t axis, std::size_t rank) {
    const auto axes = static_cast<std::int64_t>(rank);
    if (axis < -axes || axis >= axes) refuse("axis {} is outside a tensor of rank {}", axis, rank);
    return static_cast<std::size_t>(axis < 0 ? axis + axes : axis);
}

Shape normalise_axes(const Shape& axes, std::size_t rank) {
    std::set<std::int64_t> unique;
    for (const std::int64_t axis : axes) unique.insert(static_cast<std::int64_t>(normalise_axis(axis, rank)));
    return {unique.begin(), unique.end()};
}

Shape positive_or_dynamic(Shape sizes) {
    std::ranges::replace_if(sizes, [](std::int64_t size) { return size <= 0; }, dynamic_dim);
    return sizes;
}

Shape inverse_order(const Shape& order) {
    Shape inverse(order.size());
    for (std::size_t axis = 0; axis < order.size(); ++axis) inverse[order[axis]] = static_cast<std::int64_t>(axis);
    return inverse;
}

std::optional<std::int64_t> common_size(std::int64_t first, std::int64_t second) {
    if (first == dynamic_dim) return second;
    return second == dynamic_dim || first == second ? std::optional(first) : std::nullopt;
}

}  // namespace keel
