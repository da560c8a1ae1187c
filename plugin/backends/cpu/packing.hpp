// Packs weights into the layout of kernel_selector/weight_layout.hpp, and reads them back.
#pragma once

#include <cstddef>
#include <vector>

#include "kernel_selector/weight_layout.hpp"

namespace keel::cpu {

/// Weights as their source holds them: weight(n, k) = (codes[n, k / g, k % g] - zeros[n, k / g]) * scales[n, k / g].
struct WeightSource {
    const std::byte* data = nullptr;
    TensorView codes;                  ///< [N, groups, g]
    std::vector<float> scales;         ///< [N, groups], or empty for f32, f16 and bf16
    std::vector<int> zeros;            ///< [N, groups], one for all, or empty. They lie in the range of the codes
    bool has_exponent_scales = false;  ///< each scale is a value of E8M0, as in the MX formats
    std::vector<float> real_zeros;     ///< [N, groups], in the place of `zeros` where some are no codes
    std::vector<float> codebook;       ///< where there is one, it has the value of each code

    /// A stack of matrices, such as experts. `codes` shows the first, and the scales and zeros are those of all.
    std::int64_t matrices = 1;
    std::int64_t matrix_stride = 0;
};

/// Dense rows of floats or of blocks, as ggml holds them.
WeightSource rows_as_source(ElementType type, std::int64_t columns, std::int64_t depth,
                            const std::byte* data = nullptr);

/// Whether some decoder reads codes of this type.
bool has_decoder(ElementType codes);

WeightLayout layout_for(const WeightSource& source);

/// Fills `layout.bytes()` bytes, with the columns of the source from `first_column` on.
/// In a stack, the columns of each matrix follow those of the one before, and one call stays within one matrix.
void pack(const WeightSource& source, const WeightLayout& layout, std::byte* packed, std::int64_t first_column = 0);

/// What follows the codes in each tile of `pack`, one tile's after another, for where a kernel packs the codes.
void pack_planes(const WeightSource& source, const WeightLayout& layout, std::byte* planes, std::int64_t first_column);

/// Gives back the bytes of `rows_as_source`.
void unpack(const WeightLayout& layout, const std::byte* packed, std::byte* rows);

/// weight = code * scale + offset, at each depth.
struct ColumnTerms {
    std::vector<float> codes;
    std::vector<float> scales;
    std::vector<float> offsets;
};

class PackedWeights {
public:
    PackedWeights(const WeightLayout& layout, const std::byte* packed) : layout_(layout), packed_(packed) {}

    /// As they are stored: signed codes and their zero points have the top bit flipped. `zero` reads no real ones.
    std::uint32_t code(std::int64_t column, std::int64_t k) const;
    int zero(std::int64_t column, std::int64_t k) const;
    float scale(std::int64_t column, std::int64_t k) const;

    /// Unlike those above, this reads blocks too.
    ColumnTerms terms(std::int64_t column) const;

    /// All K weights of a column, `stride` floats apart.
    void decode_column(std::int64_t column, float* weights, std::int64_t stride) const;

private:
    const std::byte* tile(std::int64_t column) const { return packed_ + layout_.tile_offset(column / packed_columns); }

    float real_zero(std::int64_t column, std::int64_t k) const;

    WeightLayout layout_;
    const std::byte* packed_;
};

}  // namespace keel::cpu
