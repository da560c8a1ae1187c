#include "frontends/ggml/compose.hpp"

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "base/limits.hpp"
#include "frontends/ggml/rules.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/gather/gather.hpp"
#include "ops/pad/pad.hpp"

namespace keel::ggml {
namespace {

// Each takes 80 of the 1024 bytes of arguments that every OpenCL device allows a kernel.
constexpr std::size_t most_operands = 10;

ValueId sum_in_one_kernel(Builder& builder, const std::vector<std::vector<ValueId>>& products, Precision store) {
    std::vector<ValueId> inputs;
    for (const auto& factors : products) inputs.insert(inputs.end(), factors.begin(), factors.end());
    const auto make = [&](Expression& terms) {
        int next = 0;
        std::optional<int> sum;
        for (const auto& factors : products) {
            int product = next++;
            for (std::size_t i = 1; i < factors.size(); ++i)
                product = terms.apply(ScalarOp::multiply, {product, next++});
            sum = sum ? terms.apply(ScalarOp::add, {*sum, product}) : product;
        }
        if (inputs.size() == 1) terms.apply(ScalarOp::same, {0});
    };
    return builder.compute(inputs, make, store);
}

}  // namespace

ValueId read_f32(Builder& builder, const ggml_tensor* tensor) {
    const ElementType type = type_of(tensor);
    const ValueId value = builder.read(tensor);
    if (type == ElementType::f32) return value;
    if (is_weight_only(type)) return builder.add(std::make_shared<Copy>(ElementType::f32, shape_of(tensor)), {value});
    return builder.add(std::make_shared<Elementwise>(conversion(type, ElementType::f32)), {value}, Precision::f32);
}

void define_result(Builder& builder, const ggml_tensor* node, ValueId value) {
    if (element_count(builder.shape(value)) != element_count(shape_of(node))) {
        refuse("it has shape {}, and its sources give {}", shape_text(shape_of(node)),
               shape_text(builder.shape(value)));
    }
    if (builder.type(value) != type_of(node)) return define_copy(builder, node, value);
    builder.define(value);
}

void define_filled(Builder& builder, const ggml_tensor* node, float number) {
    const ValueId scalar = builder.constant(filled(ElementType::f32, {}, number));
    define_copy(builder, node, builder.alias(scalar, {ElementType::f32, shape_of(node), {0, 0, 0, 0}}));
}

TensorView elements_of(const Builder& builder, ValueId value) {
    return TensorView::dense(builder.type(value), builder.shape(value));
}

ValueId padded(Builder& builder, ValueId value, Shape before, Shape after) {
    TensorView kept = elements_of(builder, value);
    for (std::size_t axis = 0; axis < kept.rank(); ++axis) {
        const std::int64_t first = std::max<std::int64_t>(-before[axis], 0);
        const std::int64_t length = kept.sizes[axis] - first + std::min<std::int64_t>(after[axis], 0);
        if (length < 0) refuse("it crops more than the {} elements of an axis", kept.sizes[axis]);
        kept = kept.sliced(axis, first, length);
        before[axis] += first;
        after[axis] = std::max<std::int64_t>(after[axis], 0);
    }
    if (kept.sizes != builder.shape(value)) value = builder.alias(value, kept);
    if (std::ranges::max(before) == 0 && std::ranges::max(after) == 0) return value;
    return builder.add(std::make_shared<Pad>(PadMode::constant),
                       {value, builder.integers(before), builder.integers(after)});
}

ValueId rearranged(Builder& builder, ValueId value, std::size_t axis, std::int64_t count,
                   const std::function<std::int64_t(std::int64_t)>& source_of) {
    limits::check_table_length(count);
    Shape places(count);
    bool moves = count != builder.shape(value)[axis];
    for (std::int64_t i = 0; i < count; ++i) {
        places[i] = source_of(i);
        moves = moves || places[i] != i;
    }
    if (!moves) return value;
    return builder.add(std::make_shared<Gather>(0, false),
                       {value, builder.integers(places), builder.integers({static_cast<std::int64_t>(axis)})});
}

ValueId table_of(Builder& builder, std::int64_t count, const std::function<float(std::int64_t)>& value_at) {
    limits::check_table_length(count);
    const TensorRef table = TensorRef::on_host(ElementType::f32, {count});
    for (std::int64_t i = 0; i < count; ++i) store_float(ElementType::f32, table.writable(), i, value_at(i));
    return builder.constant(table);
}

ValueId sum_of_products(Builder& builder, const std::vector<std::vector<ValueId>>& products) {
    std::vector<std::vector<ValueId>> part;
    std::size_t operands = 0;
    for (const auto& factors : products) {
        if (operands + factors.size() > most_operands) {
            part = {{sum_in_one_kernel(builder, part, Precision::f32)}};
            operands = 1;
        }
        part.push_back(factors);
        operands += factors.size();
    }
    return sum_in_one_kernel(builder, part, Precision::undefined);
}

}  // namespace keel::ggml
