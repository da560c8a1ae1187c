// What the detection ops are put together from. Until a count is read back every list keeps its greatest length, and a
// score of NaN marks an entry that is absent.
#pragma once

#include <limits>

#include "base/errors.hpp"
#include "ops/detection/calculation.hpp"

namespace keel {

inline constexpr double absent = std::numeric_limits<double>::quiet_NaN();

/// Its steps hold positions and counts in floats, which no contract may narrow.
class BoxOperation : public Operation {
public:
    bool rounds_output() const override { return false; }
};

inline constexpr std::int64_t any = dynamic_dim;

/// Refuses an input in f64, or of another shape. A size in `wanted` may be `any`.
const Shape& require_shape(const Value& input, std::string_view name, const Shape& wanted);

/// Dynamic where either is. Refuses a size that is no multiple.
std::int64_t quotient_of(std::int64_t size, std::int64_t divisor, std::string_view name);

/// A negative limit is none.
inline std::int64_t at_most(std::int64_t size, std::int64_t limit) {
    return limit < 0 ? size : std::min(size, limit);
}

// Views: a part of the last axis, the two corners of boxes [..., 4], and a tensor with one more axis, of size 1.
TensorRef columns(const TensorRef& tensor, std::int64_t first, std::int64_t count = 1, std::int64_t step = 1);
inline TensorRef low_corner(const TensorRef& boxes) {
    return columns(boxes, 0, 2);
}
inline TensorRef high_corner(const TensorRef& boxes) {
    return columns(boxes, 2, 2);
}
TensorRef with_axis(const TensorRef& tensor, std::size_t axis);
inline TensorRef as_column(const TensorRef& tensor) {
    return with_axis(tensor, tensor.view.rank());
}
TensorRef permuted(const TensorRef& tensor, const Shape& order);

/// On the host: x and y as [2], and those of each cell of a grid as [rows, columns, 2].
TensorRef point(double x, double y);
TensorRef grid_of(std::int64_t rows, std::int64_t columns);

/// Of each row, the i32 places of the `count` least keys or best scores. Equals keep their order, and NaN comes last.
TensorRef least_first(Lowering& lowering, const TensorRef& keys, std::int64_t count);
TensorRef best_first(Lowering& lowering, const TensorRef& scores, std::int64_t count);

/// The places of the first `count` scores that are present.
TensorRef present_first(Lowering& lowering, const TensorRef& scores, std::int64_t count);

/// Of a list [..., N] or [..., N, fields], the entries at `places` [..., K].
TensorRef pick(Lowering& lowering, const TensorRef& list, const TensorRef& places);

/// [..., N] -> i32 [..., 1]
TensorRef count_present(Lowering& lowering, const TensorRef& scores);

/// With entries of `value` after its own, up to `length` along `axis`.
TensorRef padded(Lowering& lowering, const TensorRef& list, std::size_t axis, std::int64_t length, double value);

/// Lists [..., K], best first, of boxes, of their scores after suppression, and of their places in the given list.
struct Survivors {
    TensorRef boxes;
    TensorRef scores;
    TensorRef places;
};

/// Suppresses among the `count` best of each row. The boxes [..., N, 4] broadcast against the scores [..., N].
Survivors suppress_best(Lowering& lowering, const TensorRef& boxes, const TensorRef& scores, std::int64_t count,
                        const SuppressionParams& params);

/// x and y of a box's two corners, in one calculation.
struct Corners {
    Quantity low;
    Quantity high;

    Corners within(Quantity size) const { return {clamped(low, 0, size), clamped(high, 0, size)}; }
};

/// Moves the centre by `shift` times the size, and multiplies the size by exp(`growth`).
Corners regressed(Corners box, Quantity shift, Quantity growth, double margin = 0);

/// Rows [..., length, fields]: the `records` whose `scores` are present, which come first, and then zeros, of which the
/// first is -1.
TensorRef terminated(Lowering& lowering, const TensorRef& records, const TensorRef& scores, std::int64_t length);

}  // namespace keel
