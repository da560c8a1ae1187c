// Packs weights into the layout of kernel_selector/weight_layout.hpp, and reads them back.
#pragma once

#include <cstddef>
#include <vector>

#include "kernel_selector/weight_layout.hpp"

namespace keel::cpu {

/// Weights as their source holds them: weight(n, k) = (codes[n, k / g, k % g] - zeros[n, k / g]) * scales[n, k / g].
struct WeightSource {
    const std::byte* data = nullptr;
    TensorView codes;           ///< [N, groups, g]
    std::vector<float> scales;  ///< [N, groups], or empty for f32, f16 and bf16
    std::vector<int> zeros;     ///< [N, groups], one for all, or empty. They lie in the range of the codes
};

/// Whether some decoder reads codes of this type.
bool has_decoder(ElementType codes);

WeightLayout layout_for(const WeightSource& source);

/// Fills `layout.bytes()` bytes.
void pack(const WeightSource& source, const WeightLayout& layout, std::byte* packed);

class PackedWeights {
public:
    PackedWeights(const WeightLayout& layout, const std::byte* packed) : layout_(layout), packed_(packed) {}

    /// As they are stored: signed codes and their zero points have the top bit flipped.
    std::uint32_t code(std::int64_t column, std::int64_t k) const;
    int zero(std::int64_t column, std::int64_t k) const;
    float scale(std::int64_t column, std::int64_t k) const;

    /// All K weights of a column, `stride` floats apart.
    void decode_column(std::int64_t column, float* weights, std::int64_t stride) const;

private:
    const std::byte* tile(std::int64_t column) const {
        return packed_ + column / packed_columns * layout_.tile_bytes();
    }

    WeightLayout layout_;
    const std::byte* packed_;
};

}  // namespace keel::cpu
