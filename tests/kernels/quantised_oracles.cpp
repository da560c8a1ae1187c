#include <algorithm>
#include <cmath>

#include "tests/kernels/image_oracle.hpp"
#include "tests/kernels/oracle.hpp"

namespace keel::test {

std::vector<double> integer_convolution_oracle(const check::Case& tested) {
    const KernelDesc& op = tested.op;
    const Shape& in = op.inputs[0].sizes;
    const Shape& out = op.output.sizes;
    const std::vector<double> image = read_input(tested, 0);
    const double zero = read_input(tested, 1)[0];
    const std::vector<double> filters = op.has_weights() ? dequantise(tested.weights) : read_input(tested, 2);
    const std::vector<double> filter_zeros = op.has_weights() ? std::vector<double>() : read_input(tested, 3);
    const std::vector<Place> taps = taps_in(op.window());
    const std::int64_t channels = in[4] / op.window().groups;
    const auto weight = [&](std::int64_t n, std::int64_t tap, std::int64_t c) {
        if (!op.has_weights()) return filters[(tap * channels + c) * out[4] + n] - filter_zeros[n];
        return filters[(n * std::ssize(taps) + tap) * ((channels + 3) / 4 * 4) + c];
    };

    std::vector<double> results(op.output.count());
    for (std::int64_t batch = 0; batch < in[0]; ++batch) {
        for (const Place& place : places_in(box_of(out))) {
            for (std::int64_t tap = 0; tap < std::ssize(taps); ++tap) {
                const Place source = reach(op.window(), place, taps[tap]);
                for (std::int64_t n = 0; n < out[4] && holds(in, source); ++n) {
                    const std::int64_t first =
                        element_at(in, batch, source) + n * op.window().groups / out[4] * channels;
                    for (std::int64_t c = 0; c < channels; ++c)
                        results[element_at(out, batch, place) + n] += (image[first + c] - zero) * weight(n, tap, c);
                }
            }
        }
    }
    return results;
}

std::vector<double> code_range_oracle(const check::Case& tested) {
    std::vector<double> values = read_input(tested, 0);
    values.push_back(0);
    const auto [low, high] = std::ranges::minmax(values);
    return {(high - low) / 255, std::rint(-low * 255 / (high - low))};
}

}  // namespace keel::test
