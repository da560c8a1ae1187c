#include "ops/segment/segments.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/limits.hpp"
#include "ops/input_shapes.hpp"
#include "ops/search/sorting.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

using enum ScalarOp;
using enum ElementType;

/// Vectors of i64.
struct Segments {
    TensorRef starts;
    TensorRef ends;
    std::int64_t longest = 0;
};

/// `bounds_of` gives the start and the end of one segment.
template <typename Bounds>
Segments listed_segments(std::int64_t count, const Bounds& bounds_of) {
    limits::check_table_length(count);
    Shape starts(count);
    Shape ends(count);
    std::int64_t longest = 0;
    for (std::int64_t i = 0; i < count; ++i) {
        std::tie(starts[i], ends[i]) = bounds_of(i);
        longest = std::max(longest, ends[i] - starts[i]);
    }
    return {TensorRef::from_integers(i64, {count}, starts), TensorRef::from_integers(i64, {count}, ends), longest};
}

/// From a vector that has the start of each, and then the end of the last.
Segments between(const TensorRef& bounds, std::int64_t longest) {
    const std::int64_t count = bounds.view.sizes[0] - 1;
    return {bounds.viewed(bounds.view.sliced(0, 0, count)), bounds.viewed(bounds.view.sliced(0, 1, count)), longest};
}

Segments of_sorted_ids(Lowering& lowering, const TensorRef& ids, std::int64_t count) {
    limits::check_table_length(count);
    return between(search_rows(lowering, ids, counting(count + 1), false), ids.view.count());
}

TensorRef reduce_segments(Lowering& lowering, SegmentReduction reduction, const TensorRef& data, std::size_t axis,
                          const Segments& segments) {
    const ElementType type = reduction == SegmentReduction::sum ? storage_type(data.view.type) : i64;
    Shape shape = data.view.sizes;
    shape[axis] = segments.starts.view.count();
    if (data.view.sizes[axis] == 0) return filled(type, shape, 0);
    const auto spread = [&](const TensorRef& vector) {
        return broadcast(along_axis(vector, axis, shape.size()), shape);
    };
    TensorRef output = lowering.allocate(type, shape);
    lowering.emit(
        {.params = SegmentParams{{data.view.sizes[axis], data.view.strides[axis]}, reduction, segments.longest}},
        {broadcast(data.viewed(data.view.sliced(axis, 0, 1)), shape), spread(segments.starts), spread(segments.ends)},
        output);
    return output;
}

TensorRef take_rows(Lowering& lowering, const TensorRef& data, const TensorRef& indices) {
    Shape shape = data.view.sizes;
    shape[0] = indices.view.count();
    return gather_elements(lowering, data, 0, broadcast(along_axis(indices, 0, shape.size()), shape));
}

/// `results` has a row for each segment. Those of empty ones are replaced, and with `takes_mean` the others divided.
TensorRef finish_rows(Lowering& lowering, const TensorRef& results, const Segments& segments, const TensorRef& if_empty,
                      bool takes_mean) {
    enum { result, start, end, filler };
    const std::size_t rank = results.view.rank();
    const ElementType type = storage_type(results.view.type);
    const std::vector<TensorRef> tensors = {results, along_axis(segments.starts, 0, rank),
                                            along_axis(segments.ends, 0, rank), if_empty};
    Expression row = operands_for(tensors);
    int value = result;
    if (takes_mean) {
        // A narrow integer could not hold the count.
        const ElementType wide = is_integer(type) && type != ElementType::u64 ? i64 : type;
        const int count = row.apply(maximum, {row.apply(subtract, {end, start}, i64), add_literal(row, i64, 1)}, i64);
        value = row.apply(divide, {row.apply(convert, {result}, wide), row.apply(convert, {count}, wide)}, wide);
        value = row.apply(convert, {value}, type);
    }
    row.apply(select, {row.apply(less, {start, end}, boolean), value, filler}, type);
    return compute(lowering, row, tensors);
}

std::int64_t segment_count(const Value& input) {
    if (!input.has_data()) return dynamic_dim;
    if (input.integer() < 0) refuse("it cannot have {} segments", input.integer());
    return input.integer();
}

class EmbeddingBag : public Operation {
public:
    EmbeddingBag(Bags bags, bool takes_mean)
        : bags_(bags),
          takes_mean_(takes_mean),
          weights_(bags == Bags::packed    ? 2
                   : bags == Bags::offsets ? 4
                                           : 5) {}

    bool reads_on_host(std::size_t input) const override { return input > 2 && input < weights_; }
    bool rounds_output() const override { return false; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        Shape shape = inputs[0].shape();
        const Shape& indices = inputs[1].shape();
        if (shape.empty()) refuse("its table has no axis");
        if (const std::size_t rank = bags_ == Bags::packed ? 2 : 1; indices.size() != rank)
            refuse("its indices have shape {}, and need rank {}", shape_text(indices), rank);
        if (inputs.size() > weights_ && !shapes_agree(inputs[weights_].shape(), indices)) {
            refuse("its weights have shape {}, and its indices {}", shape_text(inputs[weights_].shape()),
                   shape_text(indices));
        }
        if (bags_ == Bags::offsets) check_input_shape(inputs[2], {dynamic_dim}, "offsets");
        if (bags_ == Bags::segments) check_input_shape(inputs[2], {indices[0]}, "segment ids");
        shape[0] = bags_ == Bags::packed    ? indices[0]
                   : bags_ == Bags::offsets ? inputs[2].shape()[0]
                                            : segment_count(inputs[3]);
        return {shape};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const TensorRef& table = inputs[0].tensor;
        const std::int64_t count = inputs[1].tensor.view.count();
        const std::int64_t bags = outputs[0].shape()[0];
        std::optional<TensorRef> order;
        Segments segments;
        if (bags_ == Bags::packed) {
            segments = between(counting(bags + 1, inputs[1].shape()[1]), inputs[1].shape()[1]);
        } else if (bags_ == Bags::offsets) {
            segments = of_offsets(lowering, inputs[2].tensor, count);
        } else {
            const TensorRef ids = checked_indices(lowering, inputs[2].tensor, bags);
            order = sorting_order(lowering, ids, count);
            segments = of_sorted_ids(lowering, look_up(lowering, ids, *order), bags);
        }
        const auto bag_by_bag = [&](const Value& input) {
            const TensorRef vector = lowering.reshape(input.tensor, {count});
            return order ? look_up(lowering, vector, *order) : vector;
        };
        TensorRef rows =
            take_rows(lowering, table, checked_indices(lowering, bag_by_bag(inputs[1]), table.view.sizes[0]));
        if (inputs.size() > weights_)
            rows = compute(lowering, multiply, rows, along_axis(bag_by_bag(inputs[weights_]), 0, rows.view.rank()));
        const TensorRef sums = reduce_segments(lowering, SegmentReduction::sum, rows, 0, segments);

        const bool has_default = bags_ != Bags::packed && inputs.size() >= weights_;
        const std::int64_t filler = has_default ? inputs[weights_ - 1].integer() : -1;
        if (filler < -1 || filler >= table.view.sizes[0])
            refuse("its default index {} is outside its table of {} rows", filler, table.view.sizes[0]);
        const TensorRef if_empty =
            filler < 0 ? filled(outputs[0].type, {}, 0) : table.viewed(table.view.sliced(0, filler, 1));
        outputs[0].tensor =
            takes_mean_ || filler >= 0 ? finish_rows(lowering, sums, segments, if_empty, takes_mean_) : sums;
    }

private:
    static Segments of_offsets(Lowering& lowering, const TensorRef& offsets, std::int64_t count) {
        const std::int64_t bags = offsets.view.count();
        const TensorRef bounds = lowering.allocate(i64, {bags + 1});
        Segments segments = between(bounds, count);
        lowering.copy(checked_indices(lowering, offsets, count + 1), segments.starts);
        lowering.copy(TensorRef::from_integers(i64, {1}, {count}), bounds.viewed(bounds.view.sliced(0, bags, 1)));
        // Offsets that fall give a bag a negative length.
        checked_indices(lowering, compute(lowering, subtract, segments.ends, segments.starts), count + 1);
        return segments;
    }

    Bags bags_;
    bool takes_mean_;
    std::size_t weights_;  ///< the input that has them
};

double lowest_of(ElementType type) {
    if (type == ElementType::f16) return -0x1.FFCp15;
    if (type == ElementType::bf16) return -0x1.FEp127;
    return type == ElementType::f32 ? std::numeric_limits<float>::lowest() : std::numeric_limits<double>::lowest();
}

class SegmentMax : public Operation {
public:
    SegmentMax(bool has_count, bool fills_with_lowest) : has_count_(has_count), fills_with_lowest_(fills_with_lowest) {}

    bool reads_on_host(std::size_t input) const override { return input == 2; }
    bool finds_own_shapes() const override { return !has_count_; }
    bool rounds_output() const override { return false; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        Shape shape = inputs[0].shape();
        if (shape.empty()) refuse("its data has no axis");
        check_input_shape(inputs[1], {shape[0]}, "segment ids");
        shape[0] = has_count_ ? segment_count(inputs[2]) : dynamic_dim;
        return {shape};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const std::int64_t rows = inputs[0].shape()[0];
        const TensorRef filler = filled(inputs[0].type, {}, fills_with_lowest_ ? lowest_of(inputs[0].type) : 0);
        Shape& shape = *outputs[0].known_shape;
        if (rows == 0) {
            if (!has_count_) shape[0] = 0;
            outputs[0].tensor = broadcast(filler, shape);
            return;
        }
        const TensorRef given = in_type(lowering, inputs[1].tensor, i64);
        const TensorRef order = sorting_order(lowering, given, rows);
        const TensorRef ids = look_up(lowering, given, order);
        if (!has_count_) {
            const std::int64_t last = lowering.to_host(ids.viewed(ids.view.sliced(0, rows - 1, 1))).integers()[0];
            limits::check_table_length(last);
            shape[0] = std::max<std::int64_t>(last + 1, 0);
        }
        // Only a negative id is an error.
        const TensorRef least = compute(lowering, minimum, ids.viewed(ids.view.sliced(0, 0, 1)), filled(i64, {}, 0));
        checked_indices(lowering, least, std::max<std::int64_t>(shape[0], 1));

        const Segments segments = of_sorted_ids(lowering, ids, shape[0]);
        const TensorRef data = take_rows(lowering, inputs[0].tensor, order);
        const TensorRef places = reduce_segments(lowering, SegmentReduction::index_of_maximum, data, 0, segments);
        outputs[0].tensor = finish_rows(lowering, gather_elements(lowering, data, 0, places), segments, filler, false);
    }

private:
    bool has_count_;
    bool fills_with_lowest_;
};

class AdaptiveMaxPool : public Operation {
public:
    explicit AdaptiveMaxPool(ElementType index_type) : index_type_(index_type) {}

    ElementType output_type(std::size_t output, const Values& inputs) const override {
        return output == 0 ? inputs[0].type : index_type_;
    }
    bool reads_on_host(std::size_t input) const override { return input == 1; }
    bool only_moves_data() const override { return true; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Shape& image = inputs[0].shape();
        if (image.size() < 3) refuse("shape {} has no axis of space", shape_text(image));
        const Shape space = sizes_between(image, 2, image.size());
        const Shape sizes = inputs[1].has_data() ? inputs[1].integers() : Shape(space.size(), dynamic_dim);
        if (sizes.size() != space.size() || std::ranges::count(space, 0) != 0 ||
            (inputs[1].has_data() && std::ranges::min(sizes) < 0))
            refuse("an image of shape {} cannot be pooled to sizes {}", shape_text(image), shape_text(sizes));
        if (index_type_ == ElementType::i32 && is_static(space) &&
            element_count(space) > std::numeric_limits<std::int32_t>::max())
            refuse("i32 cannot index an image of shape {}", shape_text(image));
        return std::vector(2, joined({sizes_between(image, 0, 2), sizes}));
    }

    /// From the last axis to the first, so that of equal maxima the first in the image's order wins.
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        TensorRef maxima = inputs[0].tensor;
        TensorRef places;
        const Shape strides = TensorView::dense(i64, inputs[0].shape()).strides;
        for (std::size_t axis = strides.size(); axis-- > 2;) {
            const std::int64_t size = inputs[0].shape()[axis];
            const std::int64_t count = outputs[0].shape()[axis];
            element_count({size, count});
            const Segments windows = listed_segments(
                count, [&](std::int64_t i) { return std::pair(i * size / count, ceil_div((i + 1) * size, count)); });
            const TensorRef best = reduce_segments(lowering, SegmentReduction::index_of_maximum, maxima, axis, windows);
            maxima = gather_elements(lowering, maxima, axis, best);
            if (axis + 1 == strides.size()) {
                places = best;
                continue;
            }
            const std::vector<TensorRef> tensors = {best, TensorRef::from_integers(i64, {}, {strides[axis]}),
                                                    gather_elements(lowering, places, axis, best)};
            Expression place = operands_for(tensors);
            place.apply(add, {place.apply(multiply, {0, 1}, i64), 2}, i64);
            places = compute(lowering, place, tensors);
        }
        outputs[0].tensor = maxima;
        outputs[1].tensor = in_type(lowering, places, index_type_);
    }

private:
    ElementType index_type_;
};

class LocalResponseNorm : public Operation {
public:
    explicit LocalResponseNorm(const LocalResponse& params) : params_(params) {
        if (params.size < 1 || params.size > limits::table_length) refuse("its size is {}", params.size);
    }

    bool reads_on_host(std::size_t input) const override { return input == 1; }
    bool rounds_output() const override { return false; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        if (inputs[1].has_data()) normalise_axes(inputs[1].integers(), inputs[0].rank());
        return {inputs[0].shape()};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const TensorRef& data = inputs[0].tensor;
        TensorRef squares = compute(lowering, multiply, data, data);
        double scale = params_.alpha;
        for (const std::int64_t axis : normalise_axes(inputs[1].integers(), data.view.rank())) {
            const std::int64_t size = data.view.sizes[axis];
            const Segments windows = listed_segments(size, [&](std::int64_t i) {
                return std::pair(std::max<std::int64_t>(i - params_.before, 0), std::min(i + params_.after + 1, size));
            });
            squares = reduce_segments(lowering, SegmentReduction::sum, squares, axis, windows);
            scale /= static_cast<double>(params_.size);
        }
        Expression normed = operands_for({data, squares});
        const auto real = [&](double value) { return add_literal(normed, storage_type(data.view.type), value); };
        const int scaled = normed.apply(multiply, {1, real(scale)});
        const int base = normed.apply(add, {scaled, real(params_.bias)});
        normed.apply(divide, {0, normed.apply(power, {base, real(params_.beta)})});
        outputs[0].tensor = compute(lowering, normed, {data, squares});
    }

private:
    LocalResponse params_;
};

}  // namespace

OperationPtr make_embedding_bag(Bags bags, bool takes_mean) {
    return std::make_shared<EmbeddingBag>(bags, takes_mean);
}

OperationPtr make_segment_max(bool has_count, bool fills_with_lowest) {
    return std::make_shared<SegmentMax>(has_count, fills_with_lowest);
}

OperationPtr make_adaptive_max_pool(ElementType index_type) {
    return std::make_shared<AdaptiveMaxPool>(index_type);
}

OperationPtr make_local_response_norm(const LocalResponse& params) {
    return std::make_shared<LocalResponseNorm>(params);
}

}  // namespace keel
