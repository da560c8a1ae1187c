#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/fallback.hpp"

namespace keel::cpu::ranking_fallback {
namespace {

template <typename Number>
bool is_less(Number a, Number b) {
    if constexpr (std::is_floating_point_v<Number>) return a < b || (std::isnan(b) && !std::isnan(a));
    return a < b;
}

template <typename Number>
void rank_rows(const KernelDesc& op, const Pointers& pointers,
               Number (*load)(ElementType, const std::byte*, std::int64_t)) {
    const TensorView& input = op.inputs[0];
    const std::int64_t length = input.inner_size();
    const std::int64_t kept = op.output.inner_size();
    const bool smallest_first = op.ranking().smallest_first;
    parallel_for(op.output.block_count(1), length * 8, [&](std::int64_t begin, std::int64_t end) {
        std::vector<Number> values(length);
        std::vector<std::int64_t> order(length);
        const auto precedes = [&](std::int64_t a, std::int64_t b) {
            if (is_less(values[a], values[b])) return smallest_first;
            return is_less(values[b], values[a]) ? !smallest_first : a < b;
        };
        for (std::int64_t row = begin; row < end; ++row) {
            const std::int64_t from = input.block_offset(row, 1);
            const std::int64_t to = op.output.block_offset(row, 1);
            for (std::int64_t i = 0; i < length; ++i)
                values[i] = load(input.type, pointers.inputs[0], from + i * input.inner_stride());
            std::iota(order.begin(), order.end(), 0);
            std::partial_sort(order.begin(), order.begin() + kept, order.end(), precedes);
            for (std::int64_t i = 0; i < kept; ++i)
                store_integer(op.output.type, pointers.output, to + i * op.output.inner_stride(), order[i]);
        }
    });
}

void rank(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const ElementType type = op.inputs[0].type;
    if (type == ElementType::u64) return rank_rows(op, pointers, load_bits);
    is_integer(type) ? rank_rows(op, pointers, load_integer) : rank_rows(op, pointers, load_double);
}

const Registered<Fallback> registered_argmax(OpKind::argmax, {.run = rank});
const Registered<Fallback> registered_top_k(OpKind::top_k, {.run = rank});

}  // namespace
}  // namespace keel::cpu::ranking_fallback
