#include "backends/cpu/cache_rows.hpp"

#include <algorithm>
#include <cstring>

#include "backends/cpu/fallback.hpp"
#include "base/elements.hpp"

namespace keel::cpu {

void load_cache_row(const TensorView& view, const std::byte* data, std::int64_t row, std::span<float> values) {
    if (view.type != ElementType::i8) return load_row(view, data, row, values.data());
    data += view.block_offset(row, 1);
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
        const std::byte* block = data + i / cache_block * cache_block_bytes;
        values[i] =
            load_float(ElementType::f32, block, 0) * load_float(view.type, block + sizeof(float), i % cache_block);
    }
}

void store_cache_row(const TensorView& view, std::byte* data, std::int64_t row, std::span<float> values) {
    const std::int64_t start = view.block_offset(row, 1);
    if (is_block(view.type)) return block_format(view.type).quantise(values, data + start);
    if (view.type != ElementType::i8) {
        for (std::int64_t i = 0; i < std::ssize(values); ++i)
            store_float(view.type, data, start + i * view.inner_stride(), values[i]);
        return;
    }
    for (std::int64_t first = 0; first < std::ssize(values); first += cache_block) {
        std::byte* block = data + start + first / cache_block * cache_block_bytes;
        const std::span<float> codes = values.subspan(first, std::min(cache_block, std::ssize(values) - first));
        store_float(ElementType::f32, block, 0, quantise_group(codes));
        for (std::int64_t i = 0; i < cache_block; ++i)
            store_integer(view.type, block + sizeof(float), i,
                          i < std::ssize(codes) ? static_cast<std::int64_t>(codes[i]) : 0);
    }
}

}  // namespace keel::cpu
