// The pieces from which rules put together the ops that have no operation of their own.
#pragma once

#include "frontends/ggml/builder.hpp"

namespace keel::ggml {

/// A tensor of any float type, blocks included, as f32.
ValueId read_f32(Builder& builder, const ggml_tensor* tensor);

/// The result of the node in hand is a value that was computed for it, converted if it has another type.
void define_result(Builder& builder, const ggml_tensor* node, ValueId value);

/// The result of the node in hand is one number throughout.
void define_filled(Builder& builder, const ggml_tensor* node, float number);

/// A dense view of a value's elements, from which to make others.
TensorView elements_of(const Builder& builder, ValueId value);

/// With zeros before and after each axis. A negative number crops. With no zeros to add it gives a view of `value`.
ValueId padded(Builder& builder, ValueId value, Shape before, Shape after);

/// Along `axis`, output i of `count` is the slice at `source_of(i)`. It gives `value` itself where nothing moves.
ValueId rearranged(Builder& builder, ValueId value, std::size_t axis, std::int64_t count,
                   const std::function<std::int64_t(std::int64_t)>& source_of);

/// A constant f32 vector.
ValueId table_of(Builder& builder, std::int64_t count, const std::function<float(std::int64_t)>& value_at);

/// The sum of the products of each list. They broadcast against each other.
ValueId sum_of_products(Builder& builder, const std::vector<std::vector<ValueId>>& products);

}  // namespace keel::ggml
