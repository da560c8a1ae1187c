#include <algorithm>
#include <cmath>

#include "tests/kernels/image_oracle.hpp"
#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

void quantise_pixels(std::vector<double>& image, std::int64_t channels, std::int64_t group) {
    const std::vector<double> exact = image;
    for (std::int64_t i = 0; i < std::ssize(image); ++i) {
        const std::int64_t pixel = i - i % channels;
        const std::int64_t first = i % channels / group * group;
        double step = 0;
        for (std::int64_t c = first; c < std::min(first + group, channels); ++c)
            step = std::max(step, std::fabs(exact[pixel + c]) / 127);
        image[i] = std::round(exact[i] / step) * step;
    }
}

}  // namespace

std::vector<double> convolution_oracle(const check::Case& tested) {
    const KernelDesc& op = tested.op;
    const Shape& in = op.inputs[0].sizes;
    const Shape& out = op.output.sizes;
    std::vector<double> image = read_input(tested, 0);
    if (op.promise.narrowest && op.promise.contract.src == Precision::q8)
        quantise_pixels(image, in[4], op.promise.activation_group);
    const std::vector<double> filters = op.has_weights() ? dequantise(tested.weights) : read_input(tested, 1);
    const std::vector<Place> taps = taps_in(op.window());
    const std::int64_t channels = in[4] / op.window().groups;
    const std::int64_t depth = std::ssize(taps) * channels;

    std::vector<double> results(op.output.count());
    const auto add_tap = [&](std::int64_t source, std::int64_t target, std::int64_t tap) {
        for (std::int64_t n = 0; n < out[4]; ++n) {
            const std::int64_t group = n * op.window().groups / out[4];
            for (std::int64_t c = 0; c < channels; ++c) {
                const std::int64_t k = tap * channels + c;
                results[target + n] +=
                    image[source + group * channels + c] * filters[op.has_weights() ? n * depth + k : k * out[4] + n];
            }
        }
    };
    // A transposed convolution scatters each input through the window.
    const bool scatters = op.window().is_transposed;
    for (std::int64_t batch = 0; batch < in[0]; ++batch) {
        for (const Place& place : places_in(box_of(scatters ? in : out))) {
            for (std::int64_t tap = 0; tap < std::ssize(taps); ++tap) {
                const Place other = reach(op.window(), place, taps[tap]);
                if (!holds(scatters ? out : in, other)) continue;
                add_tap(element_at(in, batch, scatters ? place : other),
                        element_at(out, batch, scatters ? other : place), tap);
            }
        }
    }
    return results;
}

}  // namespace keel::test
