#include "ops/fourier/tables.hpp"

#include <cmath>
#include <numbers>

#include "base/doubles.hpp"
#include "base/errors.hpp"
#include "base/limits.hpp"
#include "ops/input_shapes.hpp"

namespace keel {
namespace {

std::int64_t count_in(const Value& value, std::string_view name) {
    if (!value.has_data()) return dynamic_dim;
    if (value.integer() < 0) refuse("its {} is {}, and cannot be negative", name, value.integer());
    limits::check_table_length(value.integer());
    return value.integer();
}

double number_in(const Value& value) {
    check_one_number(value.shape());
    return load_double(value.tensor.view.type, value.tensor.storage->host, value.tensor.view.offset);
}

TensorRef table_for(const Value& output) {
    limits::check_table_length(element_count(output.shape()));
    return TensorRef::on_host(storage_type(output.type), output.shape());
}

void store(const Value& output, std::int64_t index, double value) {
    store_double(output.tensor.view.type, output.tensor.writable(), index,
                 is_float(output.type) ? round_to_type(output.type, value) : value);
}

}  // namespace

std::vector<Shape> CosineWindow::output_shapes(const Values& inputs) const {
    return {{count_in(inputs[0], "size")}};
}

void CosineWindow::lower(Lowering& /*lowering*/, const Values& /*inputs*/, Values& outputs) const {
    outputs[0].tensor = table_for(outputs[0]);
    const std::int64_t size = outputs[0].shape()[0];
    const auto period = static_cast<double>(is_periodic_ ? size : size - 1);
    for (std::int64_t n = 0; n < size; ++n) {
        // A symmetric window of one point is its own middle.
        const double angle = std::numbers::pi * (period == 0 ? 1 : 2 * static_cast<double>(n) / period);
        store(outputs[0], n, terms_[0] - terms_[1] * std::cos(angle) + terms_[2] * std::cos(2 * angle));
    }
}

std::vector<Shape> MelWeights::output_shapes(const Values& inputs) const {
    const std::int64_t length = count_in(inputs[1], "transform's length");
    return {{length == dynamic_dim ? dynamic_dim : length / 2 + 1, count_in(inputs[0], "count of bands")}};
}

void MelWeights::lower(Lowering& /*lowering*/, const Values& inputs, Values& outputs) const {
    constexpr double knee = 700;  // in hertz. Mels are proportional to log(1 + hertz / knee)
    const std::int64_t bins = outputs[0].shape()[0], bands = outputs[0].shape()[1];
    const double rate = number_in(inputs[2]), low = number_in(inputs[3]), high = number_in(inputs[4]);
    const double bins_per_hertz = (number_in(inputs[1]) + 1) / rate;
    if (!(rate > 0 && low >= 0 && low <= high && high <= rate))
        refuse("edges of {} and {} Hz do not fit a sample rate of {}", low, high, rate);
    const double first = std::log1p(low / knee);
    const double spacing = (std::log1p(high / knee) - first) / static_cast<double>(bands + 2);
    const auto corner = [&](std::int64_t index) {
        const double hertz = index == 0 ? low : knee * std::expm1(first + static_cast<double>(index) * spacing);
        return static_cast<std::int64_t>(hertz * bins_per_hertz);
    };
    if (corner(bands + 1) > bins || corner(bands) >= bins)
        refuse("its upper edge of {} Hz is past the last of {} bins", high, bins);

    outputs[0].tensor = table_for(outputs[0]);
    for (std::int64_t band = 0; band < bands; ++band) {
        const std::int64_t left = corner(band), peak = corner(band + 1), right = corner(band + 2);
        store(outputs[0], peak * bands + band, 1);
        for (std::int64_t bin = left + 1; bin < right; ++bin) {
            const std::int64_t foot = bin < peak ? left : right;
            store(outputs[0], bin * bands + band, static_cast<double>(bin - foot) / static_cast<double>(peak - foot));
        }
    }
}

}  // namespace keel
