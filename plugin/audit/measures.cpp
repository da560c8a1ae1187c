#include "audit/measures.hpp"

#include <algorithm>
#include <cmath>

#include "backends/cpu/cache_rows.hpp"
#include "base/elements.hpp"

namespace keel::audit {
namespace {

bool is_closed(float value) {
    return value <= -largest_half;
}

double log_sum_exp(std::span<const float> logits) {
    const double largest = std::ranges::max(logits);
    double sum = 0;
    for (const float logit : logits) sum += std::exp(logit - largest);
    return largest + std::log(sum);
}

}  // namespace

void Divergence::add(std::span<const float> logits, std::span<const float> reference, std::size_t row_length) {
    for (std::size_t first = 0; first < logits.size(); first += row_length) {
        const auto got = logits.subspan(first, row_length);
        const auto right = reference.subspan(first, row_length);
        const double got_total = log_sum_exp(got);
        const double right_total = log_sum_exp(right);
        double kl = 0;
        for (std::size_t i = 0; i < row_length; ++i) {
            const double log_p = right[i] - right_total;
            if (const double p = std::exp(log_p); p != 0) kl += p * (log_p - (got[i] - got_total));
        }
        if (!std::isfinite(kl)) continue;
        kl_sum += kl;
        same_tops += std::ranges::max_element(got) - got.begin() == std::ranges::max_element(right) - right.begin();
        ++rows;
    }
}

ValueRange range_of(std::span<const float> values, bool is_mask) {
    ValueRange range;
    for (const float value : values) {
        if (std::isfinite(value) && !(is_mask && is_closed(value))) {
            range.least = std::min(range.least, value);
            range.most = std::max(range.most, value);
        } else if (std::isnan(value)) {
            ++range.nans;
        }
    }
    return range;
}

Difference compare(std::span<const float> values, std::span<const float> reference, bool is_mask) {
    Difference difference;
    double distance = 0;
    double size = 0;
    bool has_pairs = false;
    for (std::size_t i = 0; i < values.size(); ++i) {
        const double value = values[i];
        const double right = reference[i];
        if (!std::isfinite(right) || (is_mask && is_closed(values[i]) && is_closed(reference[i]))) continue;
        if (!std::isfinite(value)) {
            ++(std::isnan(value) ? difference.nans : difference.infinities);
            continue;
        }
        distance += (value - right) * (value - right);
        size += right * right;
        has_pairs = true;
    }
    // Beside a reference of zeros, all of a value is error.
    if (has_pairs) difference.error = distance == 0 ? 0 : size == 0 ? 1 : std::sqrt(distance / size);
    return difference;
}

void read_floats(Queue& queue, Buffer& buffer, const TensorView& view, std::vector<float>& values) {
    values.resize(static_cast<std::size_t>(view.count()));
    if (values.empty()) return;
    if (view.type == ElementType::f32 && view.is_dense()) {
        queue.read(buffer, bytes_for(view.type, view.offset), values.data(), values.size() * sizeof(float));
        queue.finish();
        return;
    }
    const std::shared_ptr<std::byte> data = queue.map(buffer, Access::read);
    const auto length = static_cast<std::size_t>(view.inner_size());
    for (std::size_t row = 0; row * length < values.size(); ++row)
        cpu::load_cache_row(view, data.get(), static_cast<std::int64_t>(row),
                            std::span(values).subspan(row * length, length));
}

}  // namespace keel::audit
