#include "ops/inverse/inverse.hpp"

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "ops/input_shapes.hpp"
#include "ops/steps.hpp"
#include "ops/view/views.hpp"

namespace keel {
namespace {

using enum ScalarOp;
using enum ElementType;

// Each row takes a few steps of the schedule.
constexpr std::int64_t largest_side = 4096;

TensorRef diagonal_of_ones(Lowering& lowering, ElementType type, std::int64_t rows, std::int64_t columns,
                           const TensorRef& diagonal) {
    const std::vector<TensorRef> tensors = {counting(columns), along_axis(counting(rows), 0, 2), diagonal};
    Expression one = operands_for(tensors);
    const int distance = one.apply(subtract, {0, 1}, i64);
    one.apply(convert, {one.apply(equal, {distance, one.apply(convert, {2}, i64)}, boolean)}, storage_type(type));
    return compute(lowering, one, tensors);
}

/// Gauss-Jordan elimination with partial pivoting, on [batch, rows, columns]. Each round drops the column that it
/// clears, so the pivot is always in the first, and all rounds share their programs.
class Elimination {
public:
    /// With `skips_zero_pivots`, a singular matrix stays finite.
    Elimination(Lowering& lowering, TensorRef start, bool skips_zero_pivots)
        : matrices(std::move(start)),
          lowering_(lowering),
          skips_zero_pivots_(skips_zero_pivots),
          side_(matrices.view.sizes[1]),
          distances_(TensorRef::on_host(i64, {2 * side_})) {
        for (std::int64_t i = 0; i < 2 * side_; ++i) store_integer(i64, distances_.writable(), i, i - side_);
    }

    struct Pivot {
        TensorRef value;
        TensorRef distance;  ///< how far below the diagonal it was
    };

    Pivot clear_column(std::int64_t row) {
        const TensorRef below = farthest_from_zero(head(rows_from(row, side_ - row)));
        const Shape one_row = {matrices.view.sizes[0], 1, matrices.view.sizes[2]};
        const TensorRef chosen = gather_elements(lowering_, rows_from(row, side_ - row), 1, broadcast(below, one_row));
        const TensorRef displaced = rows_from(row, 1);

        enum { own, own_head, moved, moved_head, pivot_row, pivot_value, pivot_distance, distance };
        const std::vector<TensorRef> tensors = {
            tail(matrices),  head(matrices),
            tail(displaced), head(displaced),
            tail(chosen),    head(chosen),
            below,           along_axis(distances_.viewed(distances_.view.sliced(0, side_ - row, side_)), 1, 3)};
        Expression next = operands_for(tensors);
        const int is_swapped = next.apply(equal, {distance, pivot_distance}, boolean);
        int scaled = next.apply(divide, {pivot_row, pivot_value});
        if (skips_zero_pivots_) {
            const int zero = add_literal(next, next.terms[own].type, 0);
            const int blank = next.apply(multiply, {pivot_row, zero});  // which keeps a NaN
            scaled = next.apply(select, {next.apply(equal, {pivot_value, zero}, boolean), blank, scaled});
        }
        const int taken = next.apply(multiply, {next.apply(select, {is_swapped, moved_head, own_head}), scaled});
        const int cleared = next.apply(subtract, {next.apply(select, {is_swapped, moved, own}), taken});
        next.apply(select, {next.apply(equal, {distance, add_literal(next, i64, 0)}, boolean), scaled, cleared});
        matrices = compute(lowering_, next, tensors);
        return {head(chosen), below};
    }

    TensorRef matrices;

private:
    static TensorRef head(const TensorRef& rows) { return rows.viewed(rows.view.sliced(2, 0, 1)); }
    static TensorRef tail(const TensorRef& rows) { return rows.viewed(rows.view.sliced(2, 1, rows.view.sizes[2] - 1)); }
    TensorRef rows_from(std::int64_t first, std::int64_t count) const {
        return matrices.viewed(matrices.view.sliced(1, first, count));
    }

    TensorRef farthest_from_zero(const TensorRef& column) {
        Expression size = operands_for({column});
        size.apply(abs, {0});
        const TensorRef sizes = compute(lowering_, size, {column.viewed(column.view.with_last_axes_swapped())});
        TensorRef place = lowering_.allocate(i64, {column.view.sizes[0], 1, 1});
        lowering_.emit({.params = ArgmaxParams{}}, {sizes}, place);
        return place;
    }

    Lowering& lowering_;
    bool skips_zero_pivots_;
    std::int64_t side_;
    TensorRef distances_;  ///< from -side on, so that a part of it gives each row's distance from any one
};

class OnSquares : public Operation {
public:
    bool rounds_output() const override { return false; }

protected:
    /// Gives the shape of the batch.
    static Shape require_squares(const Shape& shape) {
        if (shape.size() < 2 || !common_size(shape.back(), shape.end()[-2]))
            refuse("it takes square matrices, not shape {}", shape_text(shape));
        if (shape.back() > largest_side)
            refuse("its matrices have {} rows, and Keel takes up to {}", shape.back(), largest_side);
        return sizes_between(shape, 0, shape.size() - 2);
    }

    static TensorRef as_batch(Lowering& lowering, const Value& input) {
        const std::int64_t side = input.shape().back();
        return lowering.reshape(input.tensor, {element_count(require_squares(input.shape())), side, side});
    }
};

class Inverse : public OnSquares {
public:
    explicit Inverse(bool transposes) : transposes_(transposes) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        require_squares(inputs[0].shape());
        return {inputs[0].shape()};
    }

    /// The steps that turn a matrix into the identity turn the identity beside it into the inverse.
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const TensorRef given = as_batch(lowering, inputs[0]);
        const std::int64_t side = given.view.inner_size();
        const TensorRef both = lowering.allocate(storage_type(inputs[0].type), {given.view.sizes[0], side, 2 * side});
        lowering.copy(transposes_ ? given.viewed(given.view.with_last_axes_swapped()) : given,
                      both.viewed(both.view.sliced(2, 0, side)));
        lowering.copy(
            broadcast(diagonal_of_ones(lowering, inputs[0].type, side, side, filled(i64, {}, 0)), given.view.sizes),
            both.viewed(both.view.sliced(2, side, side)));
        Elimination elimination(lowering, both, /*skips_zero_pivots=*/false);
        for (std::int64_t row = 0; row < side; ++row) elimination.clear_column(row);
        outputs[0].tensor = lowering.reshape(elimination.matrices, outputs[0].shape());
    }

private:
    bool transposes_;
};

class Determinant : public OnSquares {
public:
    std::vector<Shape> output_shapes(const Values& inputs) const override {
        return {require_squares(inputs[0].shape())};
    }

    /// The product of the pivots, whose sign changes at each swap.
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        Elimination elimination(lowering, as_batch(lowering, inputs[0]), /*skips_zero_pivots=*/true);
        TensorRef product = filled(inputs[0].type, {element_count(outputs[0].shape()), 1, 1}, 1);
        for (std::int64_t row = 0; row < inputs[0].shape().back(); ++row) {
            const auto [pivot, distance] = elimination.clear_column(row);
            const std::vector<TensorRef> tensors = {product, pivot, distance};
            Expression next = operands_for(tensors);
            const int kept = next.apply(multiply, {0, 1});
            const int stays = next.apply(equal, {2, add_literal(next, i64, 0)}, boolean);
            next.apply(select, {stays, kept, next.apply(negate, {kept})});
            product = compute(lowering, next, tensors);
        }
        outputs[0].tensor = lowering.reshape(product, outputs[0].shape());
    }
};

class Eye : public Operation {
public:
    explicit Eye(ElementType type) : type_(type) {
        if (is_weight_only(type)) refuse("Keel makes no matrix of {}", to_string(type));
    }

    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override { return type_; }
    bool reads_on_host(std::size_t input) const override { return input != diagonal; }
    bool rounds_output() const override { return false; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const auto sizes = [&](std::size_t input) {
            if (!inputs[input].has_data()) return dynamic_shape_from(inputs[input]);
            element_count(inputs[input].integers());
            return inputs[input].integers();
        };
        for (const std::size_t input : {rows, columns, diagonal}) check_one_number(inputs[input].shape());
        return {joined({inputs.size() > batch ? sizes(batch) : Shape(), sizes(rows), sizes(columns)})};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        outputs[0].tensor =
            broadcast(diagonal_of_ones(lowering, type_, inputs[rows].integer(), inputs[columns].integer(),
                                       lowering.reshape(inputs[diagonal].tensor, {})),
                      outputs[0].shape());
    }

private:
    enum : std::size_t { rows, columns, diagonal, batch };

    ElementType type_;
};

}  // namespace

OperationPtr make_inverse(bool transposes) {
    return std::make_shared<Inverse>(transposes);
}

OperationPtr make_determinant() {
    return std::make_shared<Determinant>();
}

OperationPtr make_eye(ElementType type) {
    return std::make_shared<Eye>(type);
}

}  // namespace keel
