#include "backends/cpu/packing.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>

#include "backends/cpu/block_steps.hpp"
#include "base/elements.hpp"
#include "base/floats.hpp"
#include "base/parallel.hpp"

namespace keel::cpu {
namespace {

/// A plane is rows of one entry for each column.
constexpr std::int64_t entry(std::int64_t row, std::int64_t lane) {
    return row * packed_columns + lane;
}

/// 4-bit zero points keep columns 0 to 7 in the low nibbles, so that a vector unpacks with one shift.
std::int64_t zero_index(int bits, std::int64_t lane, std::int64_t group) {
    return entry(group, bits == 4 ? lane % 8 * 2 + lane / 8 : lane);
}

int sign_flip(ElementType codes) {
    return is_signed_integer(codes) ? 1 << (bit_width(codes) - 1) : 0;
}

std::int64_t group_of(const WeightLayout& layout, std::int64_t k) {
    return layout.group == 0 ? 0 : k / layout.group;
}

template <int Bits>
std::uint32_t get_bits(const std::byte* data, std::int64_t index) {
    if constexpr (Bits < 4) {
        return static_cast<std::uint32_t>(load_bits(Bits == 2 ? ElementType::u2 : ElementType::u3, data, index));
    } else if constexpr (Bits == 4) {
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

/// A quad is the codes of four depths, one in each byte. Each 32 depths of a column have a word for each bit of a code:
/// first those with the low 1, 2, 4 or 8 bits of each quad in turn, and then those with the bits that are left.
/// Codes of 3 bits lie two to a byte, which takes half the work to decode, and the last two quads in the top bits.
/// `visit` gets the word, the shift in it, the shift in the quad, and the mask.
template <typename Visit>
[[gnu::always_inline]] inline void for_parts_of_quad(unsigned bits, std::int64_t lane, std::int64_t k,
                                                     const Visit& visit) {
    const unsigned quad = static_cast<unsigned>(k) % 32 / 4;
    const auto part = [&](unsigned word, unsigned shift, unsigned place, unsigned width) {
        visit(entry((k >> 5) * bits + word, lane), shift, place, ((1U << width) - 1) * 0x01010101U);
    };
    if (bits == 3) {
        if (quad < 6) return part(quad / 2, quad % 2 * 3, 0, 3);
        part(quad % 2, 6, 0, 2);
        return part(2, quad, 2, 1);
    }
    const unsigned low = std::bit_floor(bits);
    const unsigned high = bits - low;
    part(quad * low / 8, quad * low % 8, 0, low);
    if (high != 0) part(low + quad * high / 8, quad * high % 8, low, high);
}

/// Adds its bits to those that are there. Inlined with constant `bits`, this is a few instructions.
[[gnu::always_inline]] inline void put_quad(int bits, std::byte* tile, std::int64_t lane, std::int64_t k,
                                            std::uint32_t quad) {
    for_parts_of_quad(bits, lane, k, [&](std::int64_t word, unsigned shift, unsigned place, std::uint32_t mask) {
        put_bits<32>(tile, word, get_bits<32>(tile, word) | (quad >> place & mask) << shift);
    });
}

std::uint32_t get_quad(int bits, const std::byte* tile, std::int64_t lane, std::int64_t k) {
    std::uint32_t quad = 0;
    for_parts_of_quad(bits, lane, k, [&](std::int64_t word, unsigned shift, unsigned place, std::uint32_t mask) {
        quad |= (get_bits<32>(tile, word) >> shift & mask) << place;
    });
    return quad;
}

/// Eight codes in the order of their depths, to the two quads of a word.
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

    const bool has_words =
        (Bits == 4 || Bits == 8) && depth_stride == 1 && (start | column_stride | k | length) % codes_in_word == 0;
    for (std::int64_t i = 0; has_words && i < length; i += codes_in_word) {
        for (std::int64_t lane = 0; lane < lanes; ++lane) {
            std::uint32_t word = get_bits<32>(data, (start + lane * column_stride + i) / codes_in_word);
            word = Bits == 4 ? interleave_nibbles(word) ^ (flip * 0x11111111U) : word ^ (flip * 0x01010101U);
            put_bits<32>(tile, entry((k + i) / codes_in_word, lane), word);
        }
    }
    for (std::int64_t i = 0; !has_words && i < length; ++i) {
        for (std::int64_t lane = 0; lane < lanes; ++lane) {
            const std::uint32_t code = get_bits<Bits>(data, start + lane * column_stride + i * depth_stride) ^ flip;
            if constexpr (Bits > 8) put_bits<Bits>(tile, entry(k + i, lane), code);
            if constexpr (Bits <= 8) put_quad(Bits, tile, lane, k + i, code << (k + i) % 4 * 8);
        }
    }
}

/// The scales and the zero points of one tile. Their place must be zero before.
void pack_groups(const WeightSource& source, const WeightLayout& layout, std::int64_t first_column, std::byte* scales) {
    if (!layout.is_quantised() || layout.is_unscaled) return;
    const std::int64_t lanes = std::min(packed_columns, layout.columns - first_column);
    const std::int64_t groups = source.codes.sizes[1];
    const int flip = sign_flip(layout.codes);
    const int zero_bits = layout.zero_bits();
    const auto put_zero = zero_bits == 4 ? put_bits<4> : put_bits<8>;
    std::byte* zeros = scales + (layout.zeros_offset() - layout.scales_offset());
    for (std::int64_t group = 0; group < groups; ++group) {
        for (std::int64_t lane = 0; lane < lanes; ++lane) {
            const auto at = static_cast<std::size_t>((first_column + lane) * groups + group);
            store_float(layout.scales, scales, entry(group, lane), source.scales[at]);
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

template <int Bits>
void pack_tile(const WeightSource& source, const WeightLayout& layout, std::int64_t first_column, std::byte* tile) {
    const std::int64_t lanes = std::min(packed_columns, layout.columns - first_column);
    const std::int64_t groups = source.codes.sizes[1];
    const std::int64_t width = source.codes.sizes[0];
    const std::int64_t start = source.codes.offset + first_column / width * source.matrix_stride +
                               first_column % width * source.codes.strides[0];

    for (std::int64_t group = 0; group < groups; ++group)
        pack_codes<Bits>(source, start + group * source.codes.strides[1], lanes, group * source.codes.sizes[2], tile);
    pack_groups(source, layout, first_column, tile + layout.scales_offset());
}

/// A plane in which each block of a column has `count` fields of `bits`. A block's words hold the low bits of each, as
/// many as the largest power of two that fits. One more word, or half a word, holds the rest.
struct FieldPlane {
    std::int64_t offset = 0;
    int count = 0;
    int bits = 0;

    /// `visit` gets the byte, the shift in it, the shift in the field, and the width.
    template <typename Visit>
    void for_parts(std::int64_t lane, std::int64_t index, int i, const Visit& visit) const {
        const std::int64_t block = offset + index * packed_columns * count * bits / 8;
        const auto low = static_cast<int>(std::bit_floor(static_cast<unsigned>(bits)));
        for (int place = 0; place < low; place += 8) {
            const int bit = i * low + place;
            visit(block + entry(bit / 32, lane) * 4 + bit % 32 / 8, bit % 8, place, std::min(low, 8));
        }
        const int high = bits - low;
        if (high != 0)
            visit(block + (packed_columns * low + lane * high) * count / 8 + i * high / 8, i * high % 8, low, high);
    }

    void put(std::byte* tile, std::int64_t lane, std::int64_t index, int i, std::uint32_t field) const {
        for_parts(lane, index, i, [&](std::int64_t byte, int shift, int place, int width) {
            tile[byte] |= static_cast<std::byte>((field >> place & ((1U << width) - 1)) << shift);
        });
    }

    std::uint32_t get(const std::byte* tile, std::int64_t lane, std::int64_t index, int i) const {
        std::uint32_t field = 0;
        for_parts(lane, index, i, [&](std::int64_t byte, int shift, int place, int width) {
            field |= (get_bits<8>(tile, byte) >> shift & ((1U << width) - 1)) << place;
        });
        return field;
    }
};

/// Moves block number `index` of a tile's column `lane` into the tile, which must be zero there, and back.
class BlockTile {
public:
    explicit BlockTile(const WeightLayout& layout)
        : format(block_format(layout.codes)),
          steps_(format.has_grid() || format.has_trits ? format.length / int{packed_depth_step} : 0),
          scales_(layout.scales_offset()),
          offsets_(layout.zeros_offset()),
          extras_{layout.zeros_offset(), steps_, extra_bits(format)},
          factors_{layout.factors_offset(), has_factors_in_steps(format) ? 0 : format.factor_count(),
                   format.factor_bits} {}

    template <int Bits>
    void put(const Block& block, std::int64_t lane, std::int64_t index, std::byte* tile) const {
        const auto* quads = reinterpret_cast<const std::byte*>(block.codes.data());
        for (std::int64_t i = 0; steps_ == 0 && i < format.length; i += 4)
            put_quad(Bits, tile, lane, index * format.length + i, get_bits<32>(quads, i / 4));
        for (int step = 0; step < steps_; ++step) {
            const PackedStep packed = pack_step(format, block, step);
            for (int word = 0; word < format.code_bits; ++word)
                put_bits<32>(tile, word_of_step(lane, index, step, word), packed.words[word]);
            extras_.put(tile, lane, index, step, packed.extra);
        }
        if (format.scale_bytes() == 1) put_bits<8>(tile + scales_, entry(index, lane), block.scale);
        if (format.scale_bytes() == 2) put_bits<16>(tile + scales_, entry(index, lane), block.scale);
        if (format.has_offsets()) put_bits<16>(tile + offsets_, entry(index, lane), block.offset);
        for (int i = 0; i < factors_.count; ++i) {
            factors_.bits == 8 ? put_bits<8>(tile, byte_factor(lane, index, i), block.factors[i])
                               : factors_.put(tile, lane, index, i, block.factors[i]);
        }
    }

    Block get(const std::byte* tile, std::int64_t lane, std::int64_t index) const {
        Block block;
        auto* quads = reinterpret_cast<std::byte*>(block.codes.data());
        for (std::int64_t i = 0; steps_ == 0 && i < format.length; i += 4)
            put_bits<32>(quads, i / 4, get_quad(format.code_bits, tile, lane, index * format.length + i));
        for (int step = 0; step < steps_; ++step) {
            PackedStep packed{.extra = extras_.get(tile, lane, index, step)};
            for (int word = 0; word < format.code_bits; ++word)
                packed.words[word] = get_bits<32>(tile, word_of_step(lane, index, step, word));
            read_step(format, packed, step, block);
        }
        if (format.scale_bytes() != 0) block.scale = load_bits(format.scale_type, tile + scales_, entry(index, lane));
        if (format.has_offsets()) block.offset = get_bits<16>(tile + offsets_, entry(index, lane));
        for (int i = 0; i < factors_.count; ++i) {
            block.factors[i] = factors_.bits == 8 ? get_bits<8>(tile, byte_factor(lane, index, i))
                                                  : factors_.get(tile, lane, index, i);
        }
        return block;
    }

    const BlockFormat& format;

private:
    std::int64_t word_of_step(std::int64_t lane, std::int64_t index, int step, int word) const {
        return entry((index * steps_ + step) * format.code_bits + word, lane);
    }

    /// Factors of 8 bits are a plain plane.
    std::int64_t byte_factor(std::int64_t lane, std::int64_t index, int i) const {
        return factors_.offset + entry(index * factors_.count + i, lane);
    }

    int steps_;  ///< in a block, or 0 where it has plain codes
    std::int64_t scales_;
    std::int64_t offsets_;
    FieldPlane extras_;
    FieldPlane factors_;
};

template <int Bits>
void pack_blocks(const WeightSource& source, const WeightLayout& layout, std::int64_t first_column, std::byte* tile) {
    const BlockTile blocks(layout);
    for (std::int64_t lane = 0; lane < std::min(packed_columns, layout.columns - first_column); ++lane) {
        const std::byte* row = source.data + source.codes.offset + (first_column + lane) * source.codes.strides[0];
        for (std::int64_t index = 0; index < layout.depth / blocks.format.length; ++index)
            blocks.put<Bits>(blocks.format.read(row + index * blocks.format.bytes), lane, index, tile);
    }
}

void unpack_column(const WeightLayout& layout, const std::byte* tile, std::int64_t lane, std::byte* row) {
    if (!is_block(layout.codes)) {
        const auto width = static_cast<std::int64_t>(bytes_for(layout.codes, 1));
        // Bytes lie four depths to a word.
        const std::int64_t unit = width == 1 ? 4 : width;
        for (std::int64_t i = 0; i < layout.depth * width / unit; ++i)
            std::copy_n(tile + entry(i, lane) * unit, unit, row + i * unit);
        return;
    }
    const BlockTile blocks(layout);
    for (std::int64_t index = 0; index < layout.depth / blocks.format.length; ++index)
        blocks.format.write(blocks.get(tile, lane, index), row + index * blocks.format.bytes);
}

std::int64_t row_length(ElementType type, std::int64_t depth) {
    return is_block(type) ? block_format(type).row_bytes(depth) : depth;
}

/// Gives `pack_one` the zeroed `bytes` of each tile.
void pack_tiles(decltype(&pack_groups) pack_one, const WeightSource& source, const WeightLayout& layout,
                std::int64_t first_column, std::int64_t bytes, std::byte* packed) {
    WeightLayout up_to_last = layout;
    up_to_last.columns += first_column;
    parallel_for(layout.tiles(), bytes, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t index = begin; index < end; ++index) {
            std::fill_n(packed + index * bytes, bytes, std::byte{0});
            pack_one(source, up_to_last, first_column + index * packed_columns, packed + index * bytes);
        }
    });
}

}  // namespace

WeightSource rows_as_source(ElementType type, std::int64_t columns, std::int64_t depth, const std::byte* data) {
    return {.data = data, .codes = {type, {columns, 1, depth}, {row_length(type, depth), 0, 1}}};
}

bool has_decoder(ElementType codes) {
    return !decoder_of(codes).empty();
}

WeightLayout layout_for(const WeightSource& source) {
    const Shape& sizes = source.codes.sizes;
    if (is_block(source.codes.type)) {
        const BlockFormat& format = block_format(source.codes.type);
        return {.codes = format.type,
                .columns = sizes[0],
                .depth = sizes[2],
                .group = format.group,
                .scales = format.scale_type,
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
        .is_unscaled = source.codes.type == ElementType::f8e4m3 && source.scales.empty(),
    };
    if (!layout.has_zero_points)
        layout.shared_zero = (source.zeros.empty() ? 0 : source.zeros[0]) + sign_flip(layout.codes);
    return layout;
}

void pack(const WeightSource& source, const WeightLayout& layout, std::byte* packed, std::int64_t first_column) {
    // By the bits of a code, since this is most of the time that a model takes to load.
    using Packers = std::map<int, decltype(&pack_groups)>;
    static const Packers of_blocks = {{1, pack_blocks<1>}, {2, pack_blocks<2>}, {3, pack_blocks<3>},
                                      {4, pack_blocks<4>}, {5, pack_blocks<5>}, {6, pack_blocks<6>},
                                      {8, pack_blocks<8>}};
    static const Packers of_codes = {{2, pack_tile<2>}, {3, pack_tile<3>},   {4, pack_tile<4>},
                                     {8, pack_tile<8>}, {16, pack_tile<16>}, {32, pack_tile<32>}};
    const auto pack_one = (is_block(layout.codes) ? of_blocks : of_codes).at(layout.code_bits());
    pack_tiles(pack_one, source, layout, first_column, layout.tile_bytes(), packed);
}

void pack_planes(const WeightSource& source, const WeightLayout& layout, std::byte* planes, std::int64_t first_column) {
    pack_tiles(pack_groups, source, layout, first_column, layout.tile_bytes() - layout.scales_offset(), planes);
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
    const std::int64_t lane = column % packed_columns;
    if (bits <= 8) return get_quad(bits, tile(column), lane, k) >> k % 4 * 8 & 0xFFU;
    return static_cast<std::uint32_t>(load_bits(layout_.codes, tile(column), entry(k, lane)));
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
    if (!layout_.is_quantised() || layout_.is_unscaled) return 1;
    const std::int64_t index = entry(group_of(layout_, k), column % packed_columns);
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
    const ElementType stored = is_integer(layout_.codes) ? ElementType::u8 : layout_.codes;
    const std::int64_t length = layout_.group == 0 ? layout_.depth : layout_.group;
    for (std::int64_t first = 0; first < layout_.depth; first += length) {
        const auto group_zero = real_zero(column, first);
        std::fill_n(terms.scales.begin() + first, length, scale(column, first));
        for (std::int64_t k = first; k < first + length; ++k) {
            const auto code = static_cast<std::byte>(bits > 8 ? 0 : get_quad(bits, codes, lane, k) >> k % 4 * 8);
            const float value = bits > 8 ? load_float(stored, codes, entry(k, lane)) : load_float(stored, &code, 0);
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
