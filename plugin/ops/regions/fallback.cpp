#include "backends/cpu/fallback.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace keel::cpu::regions_fallback {
namespace {

using Lattice = std::array<float, lattice_fields>;
using Field = LatticeField;

/// The first point and the end of those that can lie within `reach` of `centre`, along one axis of a lattice.
std::pair<int, int> points_in_reach(float count, float step, float centre, float reach) {
    if (count <= densest_lattice) return {0, static_cast<int>(count)};
    constexpr float most = 0x1p24F;
    const float first = std::fmin(std::fmax(std::floor((centre - reach) / step), 0.0F), most);
    const float end = std::fmin(std::ceil((centre + reach) / step) + 1, std::min({first + 4 * reach + 2, count, most}));
    return {static_cast<int>(first), static_cast<int>(std::max(end, 0.0F))};
}

/// The points of a lattice that are inside, as (x, y).
std::vector<std::pair<float, float>> inside_points(const Lattice& lattice, const RegionSamplingParams& params) {
    const float cosine = std::cos(lattice[Field::angle]);
    const float sine = std::sin(lattice[Field::angle]);
    const auto width = static_cast<float>(params.columns.size);
    const auto height = static_cast<float>(params.rows.size);
    const float to_x = width / 2 - lattice[Field::x];
    const float to_y = height / 2 - lattice[Field::y];
    const float x_reach = (width * std::abs(cosine) + height * std::abs(sine)) / 2 + 2;
    const float y_reach = (width * std::abs(sine) + height * std::abs(cosine)) / 2 + 2;
    const auto across =
        points_in_reach(lattice[Field::columns], lattice[Field::x_step], to_x * cosine + to_y * sine, x_reach);
    const auto down =
        points_in_reach(lattice[Field::rows], lattice[Field::y_step], to_y * cosine - to_x * sine, y_reach);
    std::vector<std::pair<float, float>> points;
    for (int j = down.first; j < down.second; ++j) {
        for (int i = across.first; i < across.second; ++i) {
            const float u = static_cast<float>(i) * lattice[Field::x_step];
            const float v = static_cast<float>(j) * lattice[Field::y_step];
            const float x = lattice[Field::x] + (u * cosine - v * sine);
            const float y = lattice[Field::y] + (u * sine + v * cosine);
            if (!(x >= params.least_position && x <= params.most_x && y >= params.least_position && y <= params.most_y))
                continue;
            if (params.pads_with_zeros) {
                points.emplace_back(x, y);
            } else {
                points.emplace_back(std::max(std::min(x, width - 1), 0.0F), std::max(std::min(y, height - 1), 0.0F));
            }
        }
    }
    return points;
}

void pool_lattice(const KernelDesc& op, const Pointers& pointers, std::int64_t row, std::span<float> results) {
    const RegionSamplingParams& params = op.region_sampling();
    const TensorView& data = op.inputs[0];
    Lattice lattice;
    load_row(op.inputs[1], pointers.inputs[1], row, lattice.data());
    const float image = lattice[Field::image];
    if (std::isnan(image)) return;
    if (image <= -1 || image >= 0x1p31F || static_cast<std::int64_t>(image) >= params.images.size)
        refuse("{}", index_error(op));
    if (!(lattice[Field::columns] >= 1 && lattice[Field::rows] >= 1)) return;
    const auto points = inside_points(lattice, params);
    if (points.empty()) return;

    const bool takes_largest = params.pooling >= RegionPooling::maximum;
    const bool by_taps = params.pooling == RegionPooling::maximum_of_taps;
    constexpr float lowest = -std::numeric_limits<float>::infinity();
    const auto inside = static_cast<float>(points.size());
    const float all = lattice[Field::columns] * lattice[Field::rows];
    std::int64_t plane = data.block_offset(row, 1) + static_cast<std::int64_t>(image) * params.images.stride;
    for (float& pooled : results) {
        pooled = takes_largest && inside >= all ? lowest : 0;
        for (const auto& [x, y] : points) {
            float value = by_taps ? lowest : 0;
            for (int tap = 0; tap < 4; ++tap) {
                const auto column = static_cast<std::int64_t>(std::floor(x)) + tap % 2;
                const auto line = static_cast<std::int64_t>(std::floor(y)) + tap / 2;
                const float right = x - std::floor(x);
                const float low = y - std::floor(y);
                float part = (tap / 2 != 0 ? low : 1 - low) * (tap % 2 != 0 ? right : 1 - right);
                if (column < 0 || column >= params.columns.size || line < 0 || line >= params.rows.size) part = 0;
                if (part != 0) {
                    part *= load_float(data.type, pointers.inputs[0],
                                       plane + line * params.rows.stride + column * params.columns.stride);
                }
                value = by_taps ? std::max(value, part) : value + part;
            }
            pooled = takes_largest ? std::max(pooled, value) : pooled + value;
        }
        if (!takes_largest) pooled /= params.pooling == RegionPooling::mean ? all : inside;
        plane += data.inner_stride();
    }
}

void region_sampling(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const std::int64_t channels = op.output.inner_size();
    std::vector<float> results(op.output.count());
    for_each_index(op.output.block_count(1), channels * 64, [&](std::int64_t row) {
        pool_lattice(op, pointers, row, std::span(results).subspan(row * channels, channels));
    });
    write_output(op, pointers, results.data());
}

const Registered<Fallback> registered(OpKind::region_sampling, {.run = region_sampling});

}  // namespace
}  // namespace keel::cpu::regions_fallback
