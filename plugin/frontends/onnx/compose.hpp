// The pieces from which rules are put together. Each adds plain nodes, and leaves every fusion to the passes.
#pragma once

#include "frontends/onnx/call.hpp"

namespace keel::onnx {

/// Constants: one number with no axis, an i64 or f32 list, and an i64 with no axis.
ValueId number(Call& call, ElementType type, double value);
ValueId number_like(Call& call, ValueId other, double value);
ValueId list(Call& call, const Shape& values);
ValueId float_list(Call& call, const std::vector<float>& values);
ValueId index(Call& call, std::int64_t value);

/// The operands broadcast. Comparisons give booleans, `select` the type of its second operand, and all else that of its
/// first.
ValueId apply(Call& call, ScalarOp op, ValueIds operands);

/// The same with a number as the second operand.
ValueId apply(Call& call, ScalarOp op, ValueId first, double second);

/// It adds nothing where the type is that already.
ValueId cast(Call& call, ValueId value, ElementType type);

/// In a pattern, 0 is the size of the same axis of the input, and -1 is what remains.
ValueId reshape(Call& call, ValueId value, const Shape& pattern);

/// To sizes that a request may decide. Here 0 is a size.
ValueId reshape_to(Call& call, ValueId value, ValueId sizes);
ValueId broadcast_to(Call& call, ValueId value, ValueId sizes);

ValueId transpose(Call& call, ValueId value, const Shape& order);
ValueId unsqueeze(Call& call, ValueId value, const Shape& axes);
ValueId squeeze(Call& call, ValueId value, const Shape& axes);

/// A vector, placed to lie along axis 1 of a tensor of `rank` axes.
ValueId along_channels(Call& call, ValueId vector, std::size_t rank);

inline constexpr std::int64_t to_the_end = std::numeric_limits<std::int64_t>::max();

/// The bounds are Python's.
ValueId slice(Call& call, ValueId value, std::int64_t axis, std::int64_t start, std::int64_t end = to_the_end,
              std::int64_t step = 1);
ValueId concat(Call& call, const ValueIds& parts, std::int64_t axis);
ValueId gather(Call& call, ValueId data, ValueId indices, std::int64_t axis);

/// As i64: all sizes, and one size with no axis.
ValueId shape_of(Call& call, ValueId value);
ValueId size_of(Call& call, ValueId value, std::int64_t axis);

/// 0, 1, 2 and so on as i64, below a count that has no axis.
ValueId count_up_to(Call& call, ValueId count);

ValueId reduce(Call& call, Reduction reduction, ValueId value, const Shape& axes, bool keeps_axes = true);
ValueId matmul(Call& call, ValueId left, ValueId right, bool transpose_left = false, bool transpose_right = false);

/// An axis, which may count from the end, and all after it.
Shape axes_from(const Call& call, ValueId value, std::int64_t first);
ValueId all_axes(Call& call, ValueId value);

/// A list of integers that old opsets give as an attribute, and newer ones as an input.
ValueId list_argument(Call& call, const std::string& attribute, std::size_t input);

}  // namespace keel::onnx
