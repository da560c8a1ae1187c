#include "ops/regions/region_pool.hpp"

#include <cmath>

#include "ops/regions/lattices.hpp"

namespace keel {
namespace {

using enum ScalarOp;

double real(std::int64_t number) {
    return static_cast<double>(number);
}

/// A list [R, fields] with axes of size 1 between the two, up to `rank`.
TensorRef by_region(TensorRef list, std::size_t rank) {
    while (list.view.rank() < rank) list = with_axis(list, 1);
    return list;
}

/// The images [R] as a column, with NaN from the first -1 on.
TensorRef up_to_the_end(Lowering& lowering, const TensorRef& images, bool has_end) {
    if (!has_end) return as_column(images);
    Calculation marks(lowering);
    const TensorRef ends = marks.result(equals(marks(images), -1), ElementType::i32);
    const TensorRef passed = lowering.allocate(ElementType::i32, ends.view.sizes);
    lowering.emit({.params = ScanParams{}}, {ends}, passed);
    Calculation of(lowering);
    return as_column(of.result(where(of.exact(passed) > 0, absent, of(images))));
}

/// Where the bins share out a region, they hold about as many points as the image has pixels, at most.
/// A turned region walks the rectangle around the image.
std::int64_t points_in_a_bin(const TensorRef& data, const Bins& bins, bool is_turned = false) {
    const std::int64_t height = data.view.sizes[2] + 1;
    const std::int64_t width = data.view.sizes[3] + 1;
    return ceil_div(is_turned ? height + width : height, bins.rows) *
           ceil_div(is_turned ? height + width : width, bins.columns);
}

/// [R, rows, columns, C], to which `earlier` is added where it is given.
TensorRef aligned(Lowering& lowering, const AlignAttributes& attributes, const TensorRef& map, const TensorRef& list,
                  const TensorRef& images, const TensorRef& earlier = {}) {
    const TensorRef regions = by_region(list, 4);
    const TensorRef cells = grid_of(attributes.bins.rows, attributes.bins.columns);
    Calculation of(lowering);
    const auto pixel = [&](const TensorRef& place) {
        return (of(place) + attributes.shift_before) * attributes.scale + attributes.shift_after;
    };
    const auto lattice_of = [&](Quantity start, Quantity size, Quantity bins, Quantity cell) {
        const Quantity bin = size / bins;
        const Quantity count = attributes.points > 0 ? real(attributes.points) : apply(ceil, {bin});
        const Quantity step = bin / count;
        return Lattice{start + cell * bin + step * 0.5, step, count};
    };
    Lattice lattice{0};
    if (attributes.turn == 0) {
        const Quantity start = pixel(low_corner(regions));
        const Quantity size = pixel(high_corner(regions)) - start;
        lattice = lattice_of(start, attributes.has_least_size ? larger(size, 1) : size,
                             of(point(real(attributes.bins.columns), real(attributes.bins.rows))), of(cells));
    } else {
        const auto along = [&](std::int64_t axis, std::int64_t bins) {
            const Quantity size = of(columns(regions, 2 + axis)) * attributes.scale;
            return lattice_of(size * -0.5, size, real(bins), of(columns(cells, axis)));
        };
        const Lattice x = along(0, attributes.bins.columns);
        const Lattice y = along(1, attributes.bins.rows);
        const Quantity angle = of(columns(regions, 4)) * attributes.turn;
        const Quantity cosine = apply(cos, {angle});
        const Quantity sine = apply(sin, {angle});
        const Quantity is_y = of(point(0, 1)) > 0;
        const Quantity arm = where(is_y, x.first * sine + y.first * cosine, x.first * cosine - y.first * sine);
        lattice = {pixel(low_corner(regions)) + arm, where(is_y, y.step, x.step), where(is_y, y.count, x.count), angle};
    }
    const TensorRef lattices = describe_lattices(of, lattice, by_region(images, 4));

    const TensorRef data = ready_to_sample(lowering, map, lattices.view.block_count(1));
    RegionSamplingParams params = sampling_of(data, 1, 1);
    params.pooling = attributes.pooling;
    params.expected_points = attributes.points > 0 ? attributes.points * attributes.points
                                                   : points_in_a_bin(data, attributes.bins, attributes.turn != 0);
    const TensorRef channels = channels_of(
        data, {list.view.sizes[0], attributes.bins.rows, attributes.bins.columns, data.view.sizes[1]}, {0, 0, 0, 1});
    if (attributes.is_rectified) return sample_lattices(lowering, params, channels, lattices, maximum, float_list({0}));
    return sample_lattices(lowering, params, channels, lattices, add, earlier);
}

class RegionAlign : public BoxOperation {
public:
    explicit RegionAlign(const AlignAttributes& attributes) : attributes_(attributes) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Shape& data = require_shape(inputs[0], "data", {any, any, any, any});
        const std::int64_t regions = require_shape(inputs[1], "regions", {any, attributes_.turn != 0 ? 5 : 4})[0];
        require_shape(inputs[2], "indices of images", {regions});
        return {{regions, data[1], attributes_.bins.rows, attributes_.bins.columns}};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const TensorRef images = up_to_the_end(lowering, inputs[2].tensor, attributes_.ends_at_minus_one);
        outputs[0].tensor =
            permuted(aligned(lowering, attributes_, inputs[0].tensor, inputs[1].tensor, images), {0, 3, 1, 2});
    }

private:
    AlignAttributes attributes_;
};

class PyramidAlign : public BoxOperation {
public:
    PyramidAlign(const AlignAttributes& attributes, std::vector<float> scales)
        : attributes_(attributes), scales_(std::move(scales)) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        if (inputs.size() - 1 > scales_.size())
            refuse("it has {} levels, and scales for {}", inputs.size() - 1, scales_.size());
        const Shape& regions = require_shape(inputs[0], "regions", {any, 4});
        std::int64_t channels = any;
        for (std::size_t i = 1; i < inputs.size(); ++i)
            channels = std::max(channels, require_shape(inputs[i], "feature map", {1, channels, any, any})[1]);
        return {{regions[0], channels, attributes_.bins.rows, attributes_.bins.columns}, regions};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        // A region of 224 pixels, ImageNet's size, is the least at level 2, and each level doubles that.
        const TensorRef& regions = outputs[1].tensor = inputs[0].tensor;
        const std::int64_t levels = std::ssize(inputs) - 1;
        std::vector<float> bounds = {0};
        for (std::int64_t level = 1; level < levels; ++level)
            bounds.push_back(std::ldexp(0.25F, static_cast<int>(level)));
        bounds.push_back(std::numeric_limits<float>::infinity());
        const TensorRef list = float_list(bounds);
        Calculation of(lowering);
        const auto side = [&](std::int64_t axis) {
            return of(columns(regions, axis + 2)) - of(columns(regions, axis));
        };
        const Quantity area = side(0) * side(1);
        const Quantity size = apply(sqrt, {area}) / 224 + 1e-6;
        const Quantity is_here =
            (area > 0) & (size >= of(columns(list, 0, levels))) & (size < of(columns(list, 1, levels)));
        const TensorRef images = of.result(where(is_here, 0, absent));

        TensorRef total;
        AlignAttributes attributes = attributes_;
        for (std::int64_t level = 0; level < levels; ++level) {
            attributes.scale = scales_[level];
            total = aligned(lowering, attributes, inputs[level + 1].tensor, regions, columns(images, level), total);
        }
        outputs[0].tensor = permuted(total, {0, 3, 1, 2});
    }

private:
    AlignAttributes attributes_;
    std::vector<float> scales_;
};

class RegionPool : public BoxOperation {
public:
    explicit RegionPool(const RegionPoolAttributes& attributes) : attributes_(attributes) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Bins& sets = attributes_.method == BinMethod::point_in_parts ? attributes_.parts : attributes_.bins;
        const Shape& data = require_shape(
            inputs[0], "data",
            {any, is_sensitive() ? product_of({attributes_.channels, sets.rows, sets.columns}) : any, any, any});
        const std::int64_t regions = require_shape(inputs[1], "regions", {any, 5})[0];
        if (inputs.size() > 2) {
            const Shape& shifts =
                require_shape(inputs[2], "offsets", {regions, any, attributes_.shift_cells, attributes_.shift_cells});
            quotient_of(attributes_.channels, quotient_of(shifts[1], 2, "the number of channels of its offsets"),
                        "the number of its output's channels");
        }
        return {{regions, is_sensitive() ? attributes_.channels : data[1], attributes_.bins.rows,
                 attributes_.bins.columns}};
    }

    /// The work has the axes [R, rows, columns, sets, channels of a set]. A set is a class, or a part of the region.
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Shape& shape = outputs[0].shape();
        const TensorRef data =
            ready_to_sample(lowering, inputs[0].tensor, is_sensitive() ? 0 : shape[0] * shape[2] * shape[3]);
        const TensorRef given = inputs[1].tensor.viewed(inputs[1].tensor.view.without_axis(1));
        const TensorRef images = by_region(up_to_the_end(lowering, given, attributes_.ends_at_minus_one), 5);
        const bool has_parts = attributes_.method == BinMethod::point_in_parts;
        const bool is_deformable = attributes_.method == BinMethod::deformable;
        const std::int64_t sets = has_parts           ? attributes_.parts.rows * attributes_.parts.columns
                                  : inputs.size() > 2 ? inputs[2].shape()[1] / 2
                                                      : 1;
        const std::int64_t channels = has_parts ? shape[1] : shape[1] / sets;
        const std::int64_t bins = shape[2] * shape[3];
        const Shape steps =
            has_parts || !is_sensitive() ? Shape{0, 0, 0, channels, 1} : Shape{0, shape[3], 1, channels * bins, bins};

        Calculation of(lowering);
        const TensorRef lattices = describe_lattices(of, lattice_of(lowering, of, inputs), images);
        RegionSamplingParams params = is_deformable ? sampling_of(data, 0.5F, 0.5F) : sampling_of(data, 0, 0);
        params.pooling =
            attributes_.method == BinMethod::largest_pixel ? RegionPooling::maximum : RegionPooling::mean_of_inside;
        if (is_deformable) params.expected_points = attributes_.parts.rows * attributes_.parts.columns;
        if (takes_pixels()) params.expected_points = points_in_a_bin(data, attributes_.bins);
        TensorRef pooled = sample_lattices(
            lowering, params, channels_of(data, {shape[0], shape[2], shape[3], sets, channels}, steps), lattices);
        if (has_parts) pooled = reduce_along(lowering, Reduction::mean, pooled, {3});
        outputs[0].tensor = permuted(lowering.reshape(pooled, {shape[0], shape[2], shape[3], shape[1]}), {0, 3, 1, 2});
    }

private:
    bool is_sensitive() const { return attributes_.method >= BinMethod::mean_pixel; }
    bool takes_pixels() const {
        return attributes_.method == BinMethod::largest_pixel || attributes_.method == BinMethod::mean_pixel;
    }

    Lattice lattice_of(Lowering& lowering, Calculation& of, const Values& inputs) const {
        const auto pair_of = [&](const Bins& both) { return of(point(real(both.columns), real(both.rows))); };
        const TensorRef regions = by_region(columns(inputs[1].tensor, 1, 4), 5);
        Corners box = {of(low_corner(regions)), of(high_corner(regions))};
        const Quantity bins = pair_of(attributes_.bins);
        const Quantity cell = of(with_axis(grid_of(attributes_.bins.rows, attributes_.bins.columns), 2));
        const double scale = attributes_.scale;
        const auto rounded = [](Quantity x) { return apply(round_away, {x}); };

        if (attributes_.method == BinMethod::deformable) {
            const Quantity start = rounded(box.low) * scale - 0.5;
            const Quantity size = larger((rounded(box.high) + 1) * scale - 0.5 - start, 0.1);
            const Quantity points = pair_of(attributes_.parts);
            Quantity first = cell * (size / bins) + start;
            if (inputs.size() > 2)
                first = first + of(shifts_of(lowering, inputs[2].tensor)) * attributes_.shift_scale * size;
            return {first, size / bins / points, points};
        }
        const Quantity side = pair_of({inputs[0].shape()[2], inputs[0].shape()[3]});
        if (takes_pixels()) {
            // Each form rounds as its first implementation did, since that decides which pixels a bin has.
            if (attributes_.method == BinMethod::largest_pixel) {
                const Quantity start = rounded(box.low * scale);
                const Quantity bin = larger(rounded(box.high * scale) - start + 1, 1) / bins;
                box = {apply(floor, {cell * bin}) + start, apply(ceil, {(cell + 1) * bin}) + start};
            } else {
                const Quantity start = rounded(box.low) * scale;
                const Quantity bin = larger(rounded(box.high + 1) * scale - start, 0.1) / bins;
                box = {apply(floor, {cell * bin + start}), apply(ceil, {(cell + 1) * bin + start})};
            }
            box = box.within(side);
            return {box.low, 1, box.high - box.low};
        }
        if (attributes_.method == BinMethod::point_in_parts) {
            const Bins& parts = attributes_.parts;
            const Quantity part =
                of(lowering.reshape(grid_of(parts.rows, parts.columns), {parts.rows * parts.columns, 2}));
            const Quantity start = box.low * scale;
            const Quantity size = (box.high * scale - start) / pair_of(parts);
            box = {start + part * size, start + (part + 1) * size};
        }
        // The last point is the corner itself, so that rounding cannot put it outside the image.
        const Quantity last = side - 1;
        const Quantity between = cell * ((box.high - box.low) * last / (bins - 1)) + box.low * last;
        return {where(bins > 1, where(cell < bins - 1, between, box.high * last), (box.low + box.high) * 0.5 * last)};
    }

    /// [R, rows, columns, classes, 2]
    TensorRef shifts_of(Lowering& lowering, const TensorRef& offsets) const {
        const Shape& shape = offsets.view.sizes;
        TensorRef shifts =
            permuted(lowering.reshape(offsets, {shape[0], shape[1] / 2, 2, shape[2], shape[3]}), {0, 3, 4, 1, 2});
        for (const std::size_t axis : {std::size_t{1}, std::size_t{2}}) {
            const std::int64_t bins = axis == 1 ? attributes_.bins.rows : attributes_.bins.columns;
            Shape cells;
            for (std::int64_t bin = 0; bin < bins; ++bin) cells.push_back(bin * attributes_.shift_cells / bins);
            if (bins != attributes_.shift_cells) shifts = take(lowering, shifts, axis, cells);
        }
        return shifts;
    }

    RegionPoolAttributes attributes_;
};

}  // namespace

OperationPtr make_region_align(const AlignAttributes& attributes) {
    return std::make_shared<RegionAlign>(attributes);
}

OperationPtr make_pyramid_align(const AlignAttributes& attributes, std::vector<float> scales) {
    return std::make_shared<PyramidAlign>(attributes, std::move(scales));
}

OperationPtr make_region_pool(const RegionPoolAttributes& attributes) {
    return std::make_shared<RegionPool>(attributes);
}

}  // namespace keel
