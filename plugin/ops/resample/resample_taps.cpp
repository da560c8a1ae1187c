#include "ops/resample/resample_taps.hpp"

#include <algorithm>
#include <cmath>

#include "base/view.hpp"

namespace keel {
namespace {

double source_of(const Sampling& sampling, const ResampledAxis& axis, std::int64_t output) {
    const auto x = static_cast<double>(output);
    if (axis.from == axis.to && sampling.outside == Outside::by_filter) return x;
    const auto unscaled = [&](double place) {
        const double quotient = place * axis.scale.inputs / axis.scale.outputs;
        // The digits past those of such a scale mean nothing: 3 / 0.6 is pixel 5, and not a little less.
        return axis.scale.is_rounded && sampling.filter == Filter::nearest ? static_cast<float>(quotient) : quotient;
    };
    switch (sampling.coordinates) {
        case Coordinates::asymmetric: return unscaled(x);
        case Coordinates::tf_half_pixel_for_nn: return unscaled(x + 0.5);
        case Coordinates::align_corners:
            return axis.to == 1 ? 0 : x * static_cast<double>(axis.from - 1) / static_cast<double>(axis.to - 1);
        case Coordinates::half_pixel_symmetric:
            return (static_cast<double>(axis.from) - unscaled(static_cast<double>(axis.to))) / 2 + unscaled(x + 0.5) -
                   0.5;
        case Coordinates::region: {
            const double share = axis.to == 1 ? 0.5 : x / static_cast<double>(axis.to - 1);
            return std::lerp(axis.region_start, axis.region_end, share) * static_cast<double>(axis.from - 1);
        }
        default:
            return sampling.coordinates == Coordinates::pytorch_half_pixel && axis.to == 1 ? 0
                                                                                           : unscaled(x + 0.5) - 0.5;
    }
}

double nearest_to(Nearest nearest, double x, bool shrinks) {
    switch (nearest) {
        case Nearest::round_prefer_floor: return x - std::floor(x) == 0.5 ? std::floor(x) : std::round(x);
        case Nearest::round_prefer_ceil: return std::round(x);
        case Nearest::floor: return std::floor(x);
        case Nearest::ceil: return std::ceil(x);
        default: return shrinks ? std::ceil(x) : std::trunc(x);
    }
}

std::int64_t clamped(double place, const ResampledAxis& axis) {
    return static_cast<std::int64_t>(std::clamp(place, 0.0, static_cast<double>(axis.from - 1)));
}

double triangle(double distance) {
    return std::max(0.0, 1 - std::fabs(distance));
}

/// Keys' kernel.
double cubic(double distance, double a) {
    const double d = std::fabs(distance);
    if (d >= 2) return 0;
    return d <= 1 ? 1 + d * d * ((a + 2) * d - (a + 3)) : a * (d - 1) * (d - 2) * (d - 2);
}

/// The inputs within `reach` of `centre`, with weights that sum to 1.
template <typename Weigh>
Taps normalised(const ResampledAxis& axis, double centre, double reach, const Weigh& weigh) {
    Taps taps;
    double sum = 0;
    for (std::int64_t i = clamped(centre - reach, axis); i <= clamped(centre + reach, axis); ++i) {
        const double weight = weigh(static_cast<double>(i) - centre);
        if (weight != 0) taps.push_back({i, weight});
        sum += weight;
    }
    if (sum == 0) return {};
    for (Tap& tap : taps) tap.weight /= sum;
    return taps;
}

/// A filter that is `width` times as wide as usual.
Taps widened_taps(const Sampling& sampling, const ResampledAxis& axis, double centre, double width) {
    const bool is_cubic = sampling.filter == Filter::cubic || sampling.filter == Filter::bicubic_pillow;
    return normalised(axis, centre, 2 * width, [&](double distance) {
        return is_cubic ? cubic(distance / width, sampling.cube_coefficient) : triangle(distance / width);
    });
}

/// Pillow knows only sizes, so a scale does no more than give the size.
Taps pillow_taps(const Sampling& sampling, ResampledAxis axis, std::int64_t output) {
    axis.scale = {static_cast<double>(axis.to), static_cast<double>(axis.from)};
    return widened_taps(sampling, axis,
                        source_of({.filter = sampling.filter, .coordinates = Coordinates::half_pixel}, axis, output),
                        std::max(1 / axis.scale.value(), 1.0));
}

Taps area_taps(const ResampledAxis& axis, std::int64_t output) {
    const std::int64_t first = output * axis.from / axis.to;
    const std::int64_t end = ceil_div((output + 1) * axis.from, axis.to);
    Taps taps;
    for (std::int64_t i = first; i < end; ++i) taps.push_back({i, 1 / static_cast<double>(end - first)});
    return taps;
}

/// Inputs past an edge repeat the one at the edge.
Taps cubic_taps(const ResampledAxis& axis, double source, double coefficient) {
    Taps taps;
    for (int shift = -1; shift <= 2; ++shift) {
        const double place = std::floor(source) + shift;
        const double weight = cubic(source - place, coefficient);
        if (weight != 0) taps.push_back({clamped(place, axis), weight});
    }
    return taps;
}

/// As widened_taps, but the weights of the taps past an edge go to the input at that edge.
Taps taps_repeating_edges(const Sampling& sampling, const ResampledAxis& axis, double centre, double width) {
    Taps taps;
    double sum = 0;
    for (auto place = static_cast<std::int64_t>(std::floor(centre - 2 * width));
         static_cast<double>(place) < centre + 2 * width; ++place) {
        const double distance = (static_cast<double>(place) - centre) / width;
        const double weight =
            sampling.filter == Filter::cubic ? cubic(distance, sampling.cube_coefficient) : triangle(distance);
        if (weight == 0) continue;
        const std::int64_t index = clamped(static_cast<double>(place), axis);
        if (taps.empty() || taps.back().index != index) taps.push_back({index, 0});
        taps.back().weight += weight;
        sum += weight;
    }
    for (Tap& tap : taps) tap.weight /= sum;
    return taps;
}

}  // namespace

Taps taps_of(const Sampling& sampling, const ResampledAxis& axis, std::int64_t output) {
    const double source = source_of(sampling, axis, output);
    const bool shrinks = axis.scale.value() < 1;
    const double width = sampling.antialias ? axis.scale.inputs / axis.scale.outputs : 1;
    if (sampling.coordinates == Coordinates::region && !(source >= 0 && source <= static_cast<double>(axis.from - 1)))
        return {};
    if (sampling.outside != Outside::by_filter && sampling.filter != Filter::nearest) {
        return (sampling.outside == Outside::left_out ? widened_taps : taps_repeating_edges)(sampling, axis, source,
                                                                                             std::max(width, 1.0));
    }
    switch (sampling.filter) {
        case Filter::nearest: return {{clamped(nearest_to(sampling.nearest, source, shrinks), axis)}};
        // Its specification also narrows the filter on an axis that grows, if another shrinks.
        case Filter::linear: return widened_taps(sampling, axis, source, width);
        case Filter::linear_onnx:
            if (width > 1) return widened_taps(sampling, axis, source, width);
            return normalised(axis, std::clamp<double>(source, 0, static_cast<double>(axis.from - 1)), 1, triangle);
        case Filter::cubic:
            return width > 1 ? widened_taps(sampling, axis, source, width)
                             : cubic_taps(axis, source, sampling.cube_coefficient);
        case Filter::area: return area_taps(axis, output);
        default: return pillow_taps(sampling, axis, output);
    }
}

}  // namespace keel
