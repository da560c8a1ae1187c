#include "ops/unique/unique.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/errors.hpp"
#include "ops/search/sorting.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

using enum ScalarOp;
using enum ElementType;

TensorRef part(const TensorRef& tensor, std::size_t axis, std::int64_t start, std::int64_t length,
               std::int64_t step = 1) {
    return tensor.viewed(tensor.view.sliced(axis, start, length, step));
}

/// major * base + minor, of i64.
TensorRef joined_keys(Lowering& lowering, const TensorRef& major, std::int64_t base, const TensorRef& minor) {
    const std::vector<TensorRef> tensors = {major, TensorRef::from_integers(i64, {}, {base}), minor};
    Expression key = operands_for(tensors);
    key.apply(add, {key.apply(multiply, {0, 1}, i64), 2}, i64);
    return compute(lowering, key, tensors);
}

struct SortedRows {
    SortedRows(Lowering& lowering, const TensorRef& rows)
        : order(sorting_order(lowering, rows, rows.view.inner_size())),
          sorted(gather_elements(lowering, rows, rows.view.rank() - 1, order)),
          ranks(search_rows(lowering, sorted, rows, false)) {}

    TensorRef order;
    TensorRef sorted;
    TensorRef ranks;  ///< for each element, the place in `sorted` of the first that equals it
};

/// One key for each column, in the columns' lexicographic order. Each round joins the ranks of pairs of rows.
TensorRef keys_of_columns(Lowering& lowering, TensorRef rows) {
    const std::int64_t length = rows.view.sizes[1];
    if (rows.view.sizes[0] == 0) return filled(i64, {length}, 0);
    while (rows.view.sizes[0] > 1) {
        const std::int64_t count = rows.view.sizes[0];
        const std::int64_t pairs = count / 2;
        const TensorRef ranks = SortedRows(lowering, rows).ranks;
        rows = joined_keys(lowering, part(ranks, 0, 0, pairs, 2), length, part(ranks, 0, 1, pairs, 2));
        if (count % 2 == 0) continue;
        const TensorRef all = lowering.allocate(i64, {pairs + 1, length});
        lowering.copy(rows, part(all, 0, 0, pairs));
        lowering.copy(part(ranks, 0, count - 1, 1), part(all, 0, pairs, 1));
        rows = all;
    }
    return rows.viewed(rows.view.without_axis(0));
}

class Unique : public Operation {
public:
    explicit Unique(const UniqueAttributes& params) : params_(params) {}

    ElementType output_type(std::size_t output, const Values& inputs) const override {
        return output == values ? inputs[0].type : output == counts ? params_.count_type : params_.index_type;
    }
    bool reads_on_host(std::size_t input) const override { return input == 1; }
    bool finds_own_shapes() const override { return true; }
    bool rounds_output() const override { return false; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        Shape shape = inputs[0].shape();
        if (inputs.size() == 1) shape = {product_of(shape)};
        const std::int64_t length = std::exchange(shape[axis_of(inputs)], dynamic_dim);
        // That also keeps the product of two ranks within 64 bits.
        if (length > std::numeric_limits<std::int32_t>::max()) refuse("Keel cannot sort an axis of size {}", length);
        return {shape, {dynamic_dim}, {length}, {dynamic_dim}};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const std::size_t axis = axis_of(inputs);
        const std::int64_t length = outputs[inverse].shape()[0];
        const TensorRef data = inputs.size() == 1 ? lowering.reshape(inputs[0].tensor, {length}) : inputs[0].tensor;
        if (length == 0) {
            for (Value& output : outputs) {
                std::ranges::replace(*output.known_shape, dynamic_dim, 0);
                output.tensor = lowering.allocate_for(output);
            }
            return;
        }
        const TensorRef keys = keys_of_columns(lowering, lowering.reshape(data.viewed(data.view.with_axis_last(axis)),
                                                                          {data.view.count() / length, length}));
        const auto [order, sorted, ranks] = SortedRows(lowering, keys);

        // The slices are visited in the order of the result. The first of each group of equal ones is its leader.
        const TensorRef turns = counting(length);
        const TensorRef& visited = params_.is_sorted ? order : turns;
        const TensorRef leaders_turn = params_.is_sorted ? ranks : look_up(lowering, order, ranks);
        const std::vector<TensorRef> tensors = {look_up(lowering, leaders_turn, visited), turns};
        Expression leads = operands_for(tensors);
        leads.apply(convert, {leads.apply(equal, {0, 1}, boolean)}, i64);
        const TensorRef leaders_so_far = lowering.allocate(i64, {length});
        lowering.emit({.params = ScanParams{}}, {compute(lowering, leads, tensors)}, leaders_so_far);

        const std::int64_t count = lowering.to_host(part(leaders_so_far, 0, length - 1, 1)).integers()[0];
        for (Value& output : outputs) std::ranges::replace(*output.known_shape, dynamic_dim, count);
        const TensorRef leaders =
            look_up(lowering, visited, search_rows(lowering, leaders_so_far, part(turns, 0, 0, count), true));
        const TensorRef groups =
            compute(lowering, subtract, look_up(lowering, leaders_so_far, leaders_turn), filled(i64, {}, 1));
        const TensorRef equals = compute(lowering, subtract, search_rows(lowering, sorted, keys, true), ranks);
        outputs[values].tensor = gather_elements(
            lowering, data, axis, broadcast(along_axis(leaders, axis, data.view.rank()), outputs[values].shape()));
        outputs[firsts].tensor = in_type(lowering, leaders, params_.index_type);
        outputs[inverse].tensor = in_type(lowering, groups, params_.index_type);
        outputs[counts].tensor = in_type(lowering, look_up(lowering, equals, leaders), params_.count_type);
    }

private:
    enum : std::size_t { values, firsts, inverse, counts };

    static std::size_t axis_of(const Values& inputs) {
        return inputs.size() == 1 ? 0 : normalise_axis(inputs[1].integer(), inputs[0].rank());
    }

    UniqueAttributes params_;
};

class FillEmptyRows : public Operation {
public:
    ElementType output_type(std::size_t output, const Values& inputs) const override {
        return output == 0 ? inputs[places].type : output == 1 ? inputs[values].type : boolean;
    }
    bool reads_on_host(std::size_t input) const override { return input == sizes; }
    bool finds_own_shapes() const override { return true; }
    bool rounds_output() const override { return false; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Shape& given = inputs[values].shape();
        if (given.size() != 1 || !shapes_agree(inputs[places].shape(), {given[0], 2})) {
            refuse("it takes values [N] and indices [N,2], not {} and {}", shape_text(given),
                   shape_text(inputs[places].shape()));
        }
        if (!inputs[filler].shape().empty())
            refuse("its default value must have no axis, and has shape {}", shape_text(inputs[filler].shape()));
        Shape matrix = {dynamic_dim, dynamic_dim};
        if (inputs[sizes].has_data()) {
            matrix = inputs[sizes].integers();
            std::int64_t elements = 0;
            if (matrix.size() != 2 || std::ranges::min(matrix) < 0 ||
                __builtin_mul_overflow(matrix[0], matrix[1], &elements))
                refuse("no sparse matrix can have shape {}", shape_text(matrix));
        }
        return {{dynamic_dim, 2}, {dynamic_dim}, {matrix[0]}};
    }

    /// Every row gains an entry. Those of the rows that need none sort last, and are left out.
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape matrix = inputs[sizes].integers();
        const std::int64_t given = inputs[values].shape()[0];
        const std::int64_t rows = matrix[0];
        const auto followed_by = [&](const TensorRef& first, const TensorRef& second) {
            TensorRef both = lowering.allocate(storage_type(first.view.type), {given + rows});
            lowering.copy(first, part(both, 0, 0, given));
            lowering.copy(broadcast(second, {rows}), part(both, 0, given, rows));
            return both;
        };
        const auto coordinate = [&](std::int64_t axis) {
            const TensorRef& pairs = inputs[places].tensor;
            return checked_indices(lowering, pairs.viewed(pairs.view.sliced(1, axis, 1).without_axis(1)), matrix[axis]);
        };
        const TensorRef numbers = counting(rows);
        const TensorRef given_rows = coordinate(0);
        const TensorRef is_empty = outputs[2].tensor = lowering.allocate(boolean, {rows});
        lowering.emit({.params = ScatterParams{}},
                      {filled(boolean, {rows}, 1), given_rows, filled(boolean, {given}, 0)}, is_empty);
        const TensorRef all_rows = followed_by(given_rows, numbers);
        const TensorRef all_columns = followed_by(coordinate(1), filled(i64, {}, 0));
        const TensorRef is_kept = followed_by(filled(boolean, {given}, 1), is_empty);

        const std::vector<TensorRef> tensors = {
            is_kept, joined_keys(lowering, all_rows, std::max<std::int64_t>(matrix[1], 1), all_columns),
            filled(i64, {}, std::numeric_limits<double>::infinity())};
        Expression key = operands_for(tensors);
        key.apply(select, {0, 1, 2}, i64);
        const TensorRef keys = compute(lowering, key, tensors);
        const std::int64_t count =
            lowering.to_host(reduce_along(lowering, Reduction::sum, in_type(lowering, is_kept, i64), {0}))
                .integers()[0];
        for (Value& output : outputs) std::ranges::replace(*output.known_shape, dynamic_dim, count);

        const TensorRef order = sorting_order(lowering, keys, count);
        const TensorRef pairs = outputs[0].tensor = lowering.allocate_for(outputs[0]);
        lowering.copy(along_axis(look_up(lowering, all_rows, order), 0, 2), part(pairs, 1, 0, 1));
        lowering.copy(along_axis(look_up(lowering, all_columns, order), 0, 2), part(pairs, 1, 1, 1));
        outputs[1].tensor = look_up(lowering, followed_by(inputs[values].tensor, inputs[filler].tensor), order);
    }

private:
    enum : std::size_t { values, sizes, places, filler };
};

}  // namespace

OperationPtr make_unique_operation(const UniqueAttributes& params) {
    return std::make_shared<Unique>(params);
}

OperationPtr make_fill_empty_rows() {
    return std::make_shared<FillEmptyRows>();
}

}  // namespace keel
