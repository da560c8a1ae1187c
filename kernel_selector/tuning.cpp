#include "kernel_selector/tuning.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace keel {
namespace {

constexpr std::array<std::int64_t, 6> row_ranges = {1, 2, 4, 8, 32, 128};
constexpr double farthest_size = 2;

std::int64_t range_of(std::int64_t rows) {
    const auto* end = std::ranges::lower_bound(row_ranges, rows);
    return end == row_ranges.end() ? 0 : *end;
}

double distance(const Shape& first, const Shape& second) {
    double worst = first.size() == second.size() ? 1 : 2 * farthest_size;
    for (std::size_t i = 0; i < std::min(first.size(), second.size()); ++i) {
        const double ratio = static_cast<double>(std::max<std::int64_t>(first[i], 1)) /
                             static_cast<double>(std::max<std::int64_t>(second[i], 1));
        worst = std::max({worst, ratio, 1 / ratio});
    }
    return worst;
}

}  // namespace

std::optional<TuningKey> tuning_key(const KernelDesc& op, const Arithmetic& arithmetic) {
    const Contract& types = arithmetic.types;
    const std::string operand = op.has_weights()
                                    ? fmt::format("{}/{}", to_string(op.weights.codes), op.weights.group)
                                    : std::string(to_string(op.sums_products() ? op.inputs[1].type : op.output.type));
    TuningKey key{std::string(to_string(op.kind())),
                  fmt::format("{} acc={} src={}/{} store={}", operand, to_string(types.acc), to_string(types.src),
                              arithmetic.activation_group, to_string(types.store))};
    if (op.is_matmul() || op.kind() == OpKind::attention) {
        key.rows = range_of(op.selection_size());
        key.sizes = {op.output.inner_size() * op.results(), op.inputs[0].inner_size()};
    } else if (op.kind() == OpKind::softmax || op.kind() == OpKind::norm) {
        key.sizes = {op.selection_size()};
    } else {
        return std::nullopt;
    }
    return key;
}

const Variant* find_tuned(const TuningTable& table, const TuningKey& key) {
    const TunedVariant* nearest = nullptr;
    double least = farthest_size;
    for (auto entry = table.lower_bound({key.op, key.form, key.rows}); entry != table.end(); ++entry) {
        const TuningKey& other = entry->first;
        if (other.op != key.op || other.form != key.form || other.rows != key.rows) break;
        if (distance(other.sizes, key.sizes) > least) continue;
        least = distance(other.sizes, key.sizes);
        nearest = &entry->second;
    }
    const Variant* variant = nearest != nullptr ? find_variant(nearest->variant) : nullptr;
    return variant != nullptr && variant->parameters == nearest->parameters ? variant : nullptr;
}

}  // namespace keel
