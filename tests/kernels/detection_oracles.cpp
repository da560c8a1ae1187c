// Suppression strikes out later boxes, and finds an area by slices. A sample weighs every pixel by its distance.
#include <cmath>

#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

using Numbers = std::vector<double>;
constexpr double gone = check::not_a_number;

/// The interval of y that a rotated box covers at `x`.
std::pair<double, double> slice_at(const double* box, double x) {
    double low = -check::infinity;
    double high = check::infinity;
    for (int axis = 0; axis < 2; ++axis) {
        const double angle = box[4] + axis * std::acos(0.0);
        const double along = (x - box[0]) * std::cos(angle);
        const auto [first, second] = std::minmax(
            {(-box[2 + axis] / 2 - along) / std::sin(angle), (box[2 + axis] / 2 - along) / std::sin(angle)});
        low = std::max(low, box[1] + first);
        high = std::min(high, box[1] + second);
    }
    return {low, high};
}

double overlap(const double* a, const double* b, std::int64_t numbers, const SuppressionParams& params) {
    double shared = 1;
    double first = 1;
    double second = 1;
    if (numbers == 5) {
        constexpr int slices = 2000;
        const double reach = std::hypot(a[2], a[3]) / 2;
        if (std::hypot(a[0] - b[0], a[1] - b[1]) > reach + std::hypot(b[2], b[3]) / 2) return 0;
        first = a[2] * a[3];
        second = b[2] * b[3];
        if (std::min(first, second) < params.threshold * std::max(first, second)) return 0;
        shared = 0;
        for (int i = 0; i < slices; ++i) {
            const double x = a[0] + reach * ((2 * i + 1.0) / slices - 1);
            const auto one = slice_at(a, x);
            const auto other = slice_at(b, x);
            shared += std::max(std::min(one.second, other.second) - std::max(one.first, other.first), 0.0);
        }
        shared *= 2 * reach / slices;
    }
    for (int axis = 0; numbers == 4 && axis < 2; ++axis) {
        const double length = std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]);
        shared *= params.needs_contact && length < 0 ? 0 : std::max(length + params.margin, 0.0);
        first *= a[axis + 2] - a[axis] + params.margin;
        second *= b[axis + 2] - b[axis] + params.margin;
    }
    return shared > 0 ? shared / (first + second - shared) : 0;
}

}  // namespace

Numbers suppression_oracle(const check::Case& tested) {
    const SuppressionParams& params = tested.op.suppression();
    const bool is_soft = params.method == SuppressionMethod::soft;
    const Numbers boxes = read_input(tested, 0);
    Numbers left = read_input(tested, 1);
    const std::int64_t numbers = tested.op.inputs[0].inner_size();
    const std::int64_t length = tested.op.output.inner_size();
    Numbers results(left.size(), gone);
    Numbers largest(left.size(), 0);
    Numbers decay(left.size(), 1);
    for (std::int64_t start = 0; start < std::ssize(left); start += length) {
        double threshold = params.threshold;
        for (std::int64_t turn = 0; turn < params.most_kept; ++turn) {
            std::int64_t next = -1;
            for (std::int64_t at = start; at < start + length; ++at) {
                if (!std::isnan(left[at]) && (next < 0 || (is_soft && left[at] > left[next]))) next = at;
            }
            if (next < 0) break;
            results[next] = std::exchange(left[next], gone) * decay[next];
            if (threshold > 0.5) threshold *= params.eta;
            for (std::int64_t at = start; at < start + length; ++at) {
                if (std::isnan(left[at])) continue;
                const double own = overlap(&boxes[at * numbers], &boxes[next * numbers], numbers, params);
                const double earlier = largest[next];
                largest[at] = std::max(largest[at], own);
                if (is_soft) {
                    left[at] *= std::exp(-params.spread * own * own);
                    if (left[at] <= params.least_score) left[at] = gone;
                } else if (params.method == SuppressionMethod::linear_matrix) {
                    decay[at] = std::min(decay[at], (1 - own) / (1 - earlier + 1e-10));
                } else if (params.method == SuppressionMethod::gaussian_matrix) {
                    decay[at] = std::min(decay[at], std::exp(params.spread * (earlier * earlier - own * own)));
                } else if (largest[at] > threshold || (params.is_inclusive && largest[at] == threshold)) {
                    left[at] = gone;
                }
            }
        }
    }
    return results;
}

Numbers region_sampling_oracle(const check::Case& tested) {
    const RegionSamplingParams& params = tested.op.region_sampling();
    const Numbers lattices = read_input(tested, 1);
    const std::int64_t channels = tested.op.output.inner_size();
    const std::int64_t width = params.columns.size;
    const std::int64_t pixels = params.rows.size * width;
    check::Case whole = tested;
    whole.op.inputs[0].sizes = {params.images.size, channels, params.rows.size, width};
    whole.op.inputs[0].strides = {params.images.stride, tested.op.inputs[0].inner_stride(), params.rows.stride,
                                  params.columns.stride};
    const Numbers data = read_input(whole, 0);

    Numbers results(tested.op.output.count());
    for (std::int64_t i = 0; i < std::ssize(results); ++i) {
        using Field = LatticeField;
        const double* lattice = &lattices[i / channels * lattice_fields];
        const double* plane = &data[(std::llround(lattice[Field::image]) * channels + i % channels) * pixels];
        const auto columns = std::llround(lattice[Field::columns]);
        Numbers values;
        for (std::int64_t point = 0; point < columns * std::llround(lattice[Field::rows]); ++point) {
            const auto [row, column] = std::lldiv(point, columns);
            const double u = static_cast<double>(column) * lattice[Field::x_step];
            const double v = static_cast<double>(row) * lattice[Field::y_step];
            double x = lattice[Field::x] + u * std::cos(lattice[Field::angle]) - v * std::sin(lattice[Field::angle]);
            double y = lattice[Field::y] + u * std::sin(lattice[Field::angle]) + v * std::cos(lattice[Field::angle]);
            if (std::min(x, y) < params.least_position || x > params.most_x || y > params.most_y) {
                if (params.pooling != RegionPooling::mean_of_inside) values.push_back(0);
                continue;
            }
            if (!params.pads_with_zeros) {
                x = std::clamp(x, 0.0, static_cast<double>(width - 1));
                y = std::clamp(y, 0.0, static_cast<double>(params.rows.size - 1));
            }
            Numbers taps;
            for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
                const auto [line, place] = std::lldiv(pixel, width);
                const double weight = std::fdim(1, std::fabs(x - static_cast<double>(place))) *
                                      std::fdim(1, std::fabs(y - static_cast<double>(line)));
                if (weight > 0) taps.push_back(weight * plane[pixel]);
            }
            taps.resize(4);
            values.push_back(params.pooling == RegionPooling::maximum_of_taps ? std::ranges::max(taps)
                                                                              : taps[0] + taps[1] + taps[2] + taps[3]);
        }
        for (const double value : values) results[i] += value / static_cast<double>(values.size());
        if (params.pooling >= RegionPooling::maximum && !values.empty()) results[i] = std::ranges::max(values);
    }
    return results;
}

}  // namespace keel::test
