#include "backends/cpu/packing.hpp"

#include <algorithm>
#include <cstring>

#include "backends/cpu/block_packing.hpp"
#include "backends/cpu/packing_planes.hpp"
#include "base/elements.hpp"
#include "base/floats.hpp"
#include "base/parallel.hpp"

namespace keel::cpu {
namespace {

/// Where a code lies in its tile, counted in codes. A 32-bit word holds 8, 4 or 1 depths of one column.
constexpr std::int64_t code_index(int bits, std::int64_t lane, std::int64_t k) {
    if (bits == 4) return (k / 8 * packed_columns + lane) * 8 + k % 4 * 2 + k % 8 / 4;
    if (bits == 8) return (k / 4 * packed_columns + lane) * 4 + k % 4;
    return k * packed_columns + lane;
}

/// Of 32 codes of 2 or 3 bits, two words hold the low two bits, and a third the high bit. Each byte of a word is one
/// depth of four, so that one shift and one mask give four codes. These count bits from the start of the tile.
struct NarrowPlace {
    NarrowPlace(int bits, std::int64_t lane, std::int64_t k) {
        const std::int64_t quad = k % 32 / 4;
        const auto byte_in = [&](std::int64_t word) {
            return ((k / 32 * bits + word) * packed_columns + lane) * 32 + k % 4 * 8;
        };
        low = byte_in(quad / 4) + quad % 4 * 2;
        high = byte_in(2) + quad;
    }

    std::int64_t low;
    std::int64_t high;
};

void put_narrow(int bits, std::byte* tile, std::int64_t lane, std::int64_t k, std::uint64_t code) {
    const NarrowPlace place(bits, lane, k);
    tile[place.low / 8] |= static_cast<std::byte>((code & 3U) << place.low % 8);
    if (bits == 3) tile[place.high / 8] |= static_cast<std::byte>(code >> 2 << place.high % 8);
}

std::uint32_t get_narrow(int bits, const std::byte* tile, std::int64_t lane, std::int64_t k) {
    const NarrowPlace place(bits, lane, k);
    const auto from = [&](std::int64_t bit) { return std::to_integer<std::uint32_t>(tile[bit / 8]) >> bit % 8; };
    return (from(place.low) & 3U) | (bits == 3 ? (from(place.high) & 1U) << 2 : 0);
}

/// 4-bit zero points keep columns 0 to 7 in the low nibbles, so that a vector unpacks with one shift.
std::int64_t zero_index(int bits, std::int64_t lane, std::int64_t group) {
    return group * packed_columns + (bits == 4 ? lane % 8 * 2 + lane / 8 : lane);
}

int sign_flip(ElementType codes) {
    return is_signed_integer(codes) ? 1 << (bit_width(codes) - 1) : 0;
}

std::int64_t group_of(const WeightLayout& layout, std::int64_t k) {
    return layout.group == 0 ? 0 : k / layout.group;
}

template <int Bits>
std::uint32_t get_bits(const std::byte* data, std::int64_t index) {
    if constexpr (Bits == 4) {
        return (std::to_integer<std::uint32_t>(data[index >> 1]) >> ((index & 1) * 4)) & 0xFU;
    } else {
        std::uint32_t bits = 0;
        std::memcpy(&bits, data + index * (Bits / 8), Bits / 8);
        return bits;
    }
}

/// The place must be zero before.
template <int Bits>
void put_bits(std::byte* data, std::int64_t index, std::uint32_t bits) {
    if constexpr (Bits == 4) {
        data[index >> 1] |= static_cast<std::byte>(bits << ((index & 1) * 4));
    } else {
        std::memcpy(data + index * (Bits / 8), &bits, Bits / 8);
    }
}

/// Eight codes in the order of their depths, to the order of `code_index`.
constexpr std::uint32_t interleave_nibbles(std::uint32_t word) {
    word = (word & 0xFF0000FFU) | (word & 0x00FF0000U) >> 8 | (word & 0x0000FF00U) << 8;
    return (word & 0xF00FF00FU) | (word & 0x0F000F00U) >> 4 | (word & 0x00F000F0U) << 4;
}

/// Moves `length` codes of each column, from `start` in the source to depth `k`.
template <int Bits>
void pack_codes(const WeightSource& source, std::int64_t start, std::int64_t lanes, std::int64_t k, std::byte* tile) {
    constexpr std::int64_t codes_in_word = Bits <= 8 ? 32 / Bits : 1;
    const std::int64_t length = source.codes.sizes[2];
    const std::int64_t column_stride = source.codes.strides[0];
    const std::int64_t depth_stride = source.codes.strides[2];
    const std::byte* data = source.data;
    const auto flip = static_cast<std::uint32_t>(sign_flip(source.codes.type));

    const bool has_words = Bits <= 8 && depth_stride == 1 && (start | column_stride | k | length) % codes_in_word == 0;
    for (std::int64_t i = 0; has_words && i < length; i += codes_in_word) {
        for (std::int64_t lane = 0; lane < lanes; ++lane) {
            std::uint32_t word = get_bits<32>(data, (start + lane * column_stride + i) / codes_in_word);
            word = Bits == 4 ? interleave_nibbles(word) ^ (flip * 0x11111111U) : word ^ (flip * 0x01010101U);
            put_bits<32>(tile, (k + i) / codes_in_word * packed_columns + lane, word);
        }
    }
    for (std::int64_t i = 0; !has_words && i < length; ++i) {
        for (std::int64_t lane = 0; lane < lanes; ++lane) {
            put_bits<Bits>(tile, code_index(Bits, lane, k + i),
                           get_bits<Bits>(data, start + lane * column_stride + i * depth_stride) ^ flip);
        }
    }
}

void pack_narrow_codes(const WeightSource& source, std::int64_t start, std::int64_t lanes, std::int64_t k,
                       std::byte* tile) {
    const TensorView& codes = source.codes;
    const int bits = bit_width(codes.type);
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
        for (std::int64_t i = 0; i < codes.sizes[2]; ++i) {
            put_narrow(bits, tile, lane, k + i,
                       load_bits(codes.type, source.data, start + lane * codes.strides[0] + i * codes.strides[2]));
        }
    }
}

/// The scales and the zero points of one tile. Their place must be zero before.
void pack_groups(const WeightSource& source, const WeightLayout& layout, std::int64_t first_column, std::byte* scales) {
    if (!layout.is_quantised()) return;
    const std::int64_t lanes = std::min(packed_columns, layout.columns - first_column);
    const std::int64_t groups = source.codes.sizes[1];
    const int flip = sign_flip(layout.codes);
    const int zero_bits = layout.zero_bits();
    const auto put_zero = zero_bits == 4 ? put_bits<4> : put_bits<8>;
    std::byte* zeros = scales + (layout.zeros_offset() - layout.scales_offset());
    for (std::int64_t group = 0; group < groups; ++group) {
        for (std::int64_t lane = 0; lane < lanes; ++lane) {
            const auto at = static_cast<std::size_t>((first_column + lane) * groups + group);
            store_float(layout.scales, scales, group * packed_columns + lane, source.scales[at]);
            if (!layout.has_zero_points) continue;
            const std::int64_t index = zero_index(zero_bits, lane, group);
            if (layout.has_real_zeros) {
                store_float(ElementType::f32, zeros, index, source.real_zeros[at] + static_cast<float>(flip));
            } else {
                put_zero(zeros, index, static_cast<std::uint32_t>(source.zeros[at] + flip));
            }
        }
    }
}

/// `Bits` is the width of a code, and 0 for those that are narrower than their zero points' nibbles.
template <int Bits>
void pack_tile(const WeightSource& source, const WeightLayout& layout, std::int64_t first_column, std::byte* tile) {
    const std::int64_t lanes = std::min(packed_columns, layout.columns - first_column);
    const std::int64_t groups = source.codes.sizes[1];
    const std::int64_t width = source.codes.sizes[0];
    const std::int64_t start = source.codes.offset + first_column / width * source.matrix_stride +
                               first_column % width * source.codes.strides[0];

    for (std::int64_t group = 0; group < groups; ++group) {
        const std::int64_t from = start + group * source.codes.strides[1];
        if constexpr (Bits == 0) {
            pack_narrow_codes(source, from, lanes, group * source.codes.sizes[2], tile);
        } else {
            pack_codes<Bits>(source, from, lanes, group * source.codes.sizes[2], tile);
        }
    }
    pack_groups(source, layout, first_column, tile + layout.scales_offset());
}

void pack_blocks(const WeightSource& source, const WeightLayout& layout, std::int64_t first_column, std::byte* tile) {
    const BlockTile blocks(layout);
    for (std::int64_t lane = 0; lane < std::min(packed_columns, layout.columns - first_column); ++lane) {
        const std::byte* row = source.data + source.codes.offset + (first_column + lane) * source.codes.strides[0];
        for (std::int64_t index = 0; index < layout.depth / blocks.format.length; ++index)
            blocks.put(blocks.format.read(row + index * blocks.format.bytes), lane, index, tile);
    }
}

void unpack_column(const WeightLayout& layout, const std::byte* tile, std::int64_t lane, std::byte* row) {
    if (!is_block(layout.codes)) {
        const auto width = static_cast<std::int64_t>(bytes_for(layout.codes, 1));
        for (std::int64_t k = 0; k < layout.depth; ++k)
            std::copy_n(tile + (k * packed_columns + lane) * width, width, row + k * width);
        return;
    }
    const BlockTile blocks(layout);
    for (std::int64_t index = 0; index < layout.depth / blocks.format.length; ++index)
        blocks.format.write(blocks.get(tile, lane, index), row + index * blocks.format.bytes);
}

std::int64_t row_length(ElementType type, std::int64_t depth) {
    return is_block(type) ? block_format(type).row_bytes(depth) : depth;
}

}  // namespace

WeightSource rows_as_source(ElementType type, std::int64_t columns, std::int64_t depth, const std::byte* data) {
    return {.data = data, .codes = {type, {columns, 1, depth}, {row_length(type, depth), 0, 1}}};
}

bool has_decoder(ElementType codes) {
    using enum ElementType;
    return std::ranges::count(
               std::initializer_list<ElementType>{f32, f16, bf16, u8, i8, u4, i4, u3, u2, nf4, f4e2m1, f8e4m3, f8e5m2},
               codes) != 0;
}

WeightLayout layout_for(const WeightSource& source) {
    const Shape& sizes = source.codes.sizes;
    if (is_block(source.codes.type)) {
        const BlockFormat& format = block_format(source.codes.type);
        return {.codes = format.type,
                .columns = sizes[0],
                .depth = sizes[2],
                .group = format.group,
                .scales = format.is_table() ? ElementType::f8e8m0 : ElementType::f16,
                .shared_zero = format.zero};
    }
    const bool scales_fit_half =
        std::ranges::all_of(source.scales, [](float scale) { return round_to_f16(scale) == scale; });
    WeightLayout layout{
        .codes = source.codes.type,
        .columns = sizes[0],
        .depth = sizes[1] * sizes[2],
        .group = sizes[1] == 1 ? 0 : sizes[2],
        .scales = source.has_exponent_scales ? ElementType::f8e8m0
                  : scales_fit_half          ? ElementType::f16
                                             : ElementType::f32,
        .has_zero_points = source.zeros.size() > 1 || !source.real_zeros.empty(),
        .has_real_zeros = !source.real_zeros.empty(),
        .codebook = source.codebook,
    };
    if (!layout.has_zero_points)
        layout.shared_zero = (source.zeros.empty() ? 0 : source.zeros[0]) + sign_flip(layout.codes);
    return layout;
}

void pack(const WeightSource& source, const WeightLayout& layout, std::byte* packed, std::int64_t first_column) {
    WeightLayout up_to_last = layout;
    up_to_last.columns += first_column;
    const int bits = bit_width(layout.codes);
    const auto pack_one = is_block(layout.codes) ? pack_blocks
                          : bits < 4             ? pack_tile<0>
                          : bits == 4            ? pack_tile<4>
                          : bits == 8            ? pack_tile<8>
                          : bits == 16           ? pack_tile<16>
                                                 : pack_tile<32>;
    parallel_for(layout.tiles(), layout.depth * packed_columns, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t index = begin; index < end; ++index) {
            std::byte* tile = packed + index * layout.tile_bytes();
            std::fill_n(tile, layout.tile_bytes(), std::byte{0});
            pack_one(source, up_to_last, first_column + index * packed_columns, tile);
        }
    });
}

void pack_planes(const WeightSource& source, const WeightLayout& layout, std::byte* planes, std::int64_t first_column) {
    WeightLayout up_to_last = layout;
    up_to_last.columns += first_column;
    const std::int64_t bytes = layout.tile_bytes() - layout.scales_offset();
    parallel_for(layout.tiles(), layout.groups() * packed_columns, [&](std::int64_t begin, std::int64_t end) {
        std::fill(planes + begin * bytes, planes + end * bytes, std::byte{0});
        for (std::int64_t index = begin; index < end; ++index)
            pack_groups(source, up_to_last, first_column + index * packed_columns, planes + index * bytes);
    });
}

void unpack(const WeightLayout& layout, const std::byte* packed, std::byte* rows) {
    const std::size_t row_bytes = bytes_for(layout.codes, row_length(layout.codes, layout.depth));
    parallel_for(layout.columns, layout.depth, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t column = begin; column < end; ++column)
            unpack_column(layout, packed + column / packed_columns * layout.tile_bytes(), column % packed_columns,
                          rows + column * row_bytes);
    });
}

std::uint32_t PackedWeights::code(std::int64_t column, std::int64_t k) const {
    const int bits = bit_width(layout_.codes);
    if (bits < 4) return get_narrow(bits, tile(column), column % packed_columns, k);
    return static_cast<std::uint32_t>(
        load_bits(layout_.codes, tile(column), code_index(bits, column % packed_columns, k)));
}

int PackedWeights::zero(std::int64_t column, std::int64_t k) const {
    if (!layout_.has_zero_points) return layout_.shared_zero;
    const std::int64_t index = zero_index(layout_.zero_bits(), column % packed_columns, group_of(layout_, k));
    const ElementType stored = layout_.zero_bits() == 4 ? ElementType::u4 : ElementType::u8;
    return static_cast<int>(load_bits(stored, tile(column) + layout_.zeros_offset(), index));
}

float PackedWeights::real_zero(std::int64_t column, std::int64_t k) const {
    if (!layout_.has_real_zeros) return static_cast<float>(zero(column, k));
    return load_float(ElementType::f32, tile(column) + layout_.zeros_offset(),
                      zero_index(layout_.zero_bits(), column % packed_columns, group_of(layout_, k)));
}

float PackedWeights::scale(std::int64_t column, std::int64_t k) const {
    if (!layout_.is_quantised()) return 1;
    const std::int64_t index = group_of(layout_, k) * packed_columns + column % packed_columns;
    return load_float(layout_.scales, tile(column) + layout_.scales_offset(), index);
}

ColumnTerms PackedWeights::terms(std::int64_t column) const {
    const std::vector<float> zeros(layout_.depth);
    ColumnTerms terms{zeros, zeros, zeros};
    const std::byte* codes = tile(column);
    const std::int64_t lane = column % packed_columns;
    if (is_block(layout_.codes)) {
        const BlockTile blocks(layout_);
        for (std::int64_t first = 0; first < layout_.depth; first += blocks.format.length) {
            const Block block = blocks.get(codes, lane, first / blocks.format.length);
            for (int i = 0; i < blocks.format.length; ++i) {
                terms.codes[first + i] = blocks.format.centred_code(block, i);
                terms.scales[first + i] = blocks.format.scale_of(block, i);
                terms.offsets[first + i] = blocks.format.offset_of(block, i);
            }
        }
        return terms;
    }
    const int bits = bit_width(layout_.codes);
    const ElementType stored = !is_integer(layout_.codes) ? layout_.codes
                               : bits == 4                ? ElementType::u4
                                                          : ElementType::u8;
    const std::int64_t length = layout_.group == 0 ? layout_.depth : layout_.group;
    for (std::int64_t first = 0; first < layout_.depth; first += length) {
        const auto group_zero = real_zero(column, first);
        std::fill_n(terms.scales.begin() + first, length, scale(column, first));
        for (std::int64_t k = first; k < first + length; ++k) {
            const float value = bits < 4 ? static_cast<float>(get_narrow(bits, codes, lane, k))
                                         : load_float(stored, codes, code_index(bits, lane, k));
            terms.codes[k] = value - group_zero;
        }
    }
    if (layout_.codebook.empty()) return terms;
    for (float& value : terms.codes) value = layout_.codebook[static_cast<std::size_t>(value)];
    return terms;
}

void PackedWeights::decode_column(std::int64_t column, float* weights, std::int64_t stride) const {
    const ColumnTerms found = terms(column);
    for (std::int64_t k = 0; k < layout_.depth; ++k) {
        const float weight = found.codes[k] * found.scales[k];
        weights[k * stride] = found.offsets[k] == 0 ? weight : weight + found.offsets[k];
    }
}

}  // namespace keel::cpu
