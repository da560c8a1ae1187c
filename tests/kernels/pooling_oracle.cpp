#include <algorithm>
#include <limits>
#include <numeric>

#include "tests/kernels/image_oracle.hpp"
#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

double pool(const KernelDesc& op, const std::vector<double>& image, std::int64_t batch, const Place& place,
            std::int64_t channel) {
    const Pooling pooling = op.pooling().pooling;
    const auto& steps = op.pooling().index_strides;
    std::vector<double> values;
    Shape indices;
    for (const Place& tap : taps_in(op.window())) {
        const Place at = reach(op.window(), place, tap);
        if (holds(op.inputs[0].sizes, at)) {
            values.push_back(image[element_at(op.inputs[0].sizes, batch, at) + channel]);
            const Shape position = {batch, at[0], at[1], at[2], channel};
            indices.push_back(std::inner_product(steps.begin(), steps.end(), position.begin(), std::int64_t{0}));
        } else if (pooling == Pooling::mean_with_pads) {
            values.push_back(0);
        }
    }
    if (values.empty()) return pooling == Pooling::maximum ? std::numeric_limits<float>::lowest() : 0;
    const auto largest = std::ranges::max_element(values);
    if (pooling == Pooling::maximum) return *largest;
    if (pooling == Pooling::index_of_maximum) return static_cast<double>(indices[largest - values.begin()]);
    return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

}  // namespace

std::vector<double> pooling_oracle(const check::Case& tested) {
    const std::vector<double> image = read_input(tested, 0);
    const Shape& out = tested.op.output.sizes;
    std::vector<double> results;
    for (std::int64_t batch = 0; batch < out[0]; ++batch) {
        for (const Place& place : places_in(box_of(out))) {
            for (std::int64_t channel = 0; channel < out[4]; ++channel)
                results.push_back(pool(tested.op, image, batch, place, channel));
        }
    }
    return results;
}

}  // namespace keel::test
