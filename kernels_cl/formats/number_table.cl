// The numbers of 4-bit codes that have a table of 16 bytes, as the IQ types do. It is part of formats/packed.cl.
#include "formats/byte_tables.cl"

#if VEC == 1
#define IN_EACH_LANE(function, x, y) function(x, y)
#elif VEC == 4
#define IN_EACH_LANE(function, x, y) \
    (uint4)(function((x).s0, y), function((x).s1, y), function((x).s2, y), function((x).s3, y))
#endif

#if defined(DOT_PTX) || defined(MATRIX_PTX)
#define HAS_PTX
#endif

// table_numbers gives those of a word's low nibbles, or with `is_high` of its high ones, one in each byte.
#ifdef HAS_BYTE_TABLES

INLINE vuint table_numbers(vuint word, uint is_high) {
    return __builtin_astype(look_up_bytes(PACKED(table), word >> 4 * is_high & 0x0F0F0F0Fu), uint8);
}

#elif defined(HAS_PTX)

// Each of the four low nibbles of `choices` picks one of the eight bytes.
INLINE uint permute(uint first, uint second, uint choices) {
    uint chosen;
    __asm__("prmt.b32 %0, %1, %2, %3;" : "=r"(chosen) : "r"(first), "r"(second), "r"(choices));
    return chosen;
}

// All but the last step serve both halves of a word, and the compiler shares them.
INLINE uint numbers_of_word(uint word, uint is_high) {
    const uint4 table = PACKED(table);
    const uint low_bits = word & 0x77777777u, sides = (word >> 1 & 0x44444444u) | 0x32103210u;
#define FOUR_NIBBLES(at) \
    permute(permute(table.s0, table.s1, low_bits >> (at)), permute(table.s2, table.s3, low_bits >> (at)), sides >> (at))
    return permute(FOUR_NIBBLES(0), FOUR_NIBBLES(16), is_high ? 0x7531u : 0x6420u);
}
#define table_numbers(word, is_high) IN_EACH_LANE(numbers_of_word, word, is_high)

#elif defined(DOT_AMD) && defined(__AMDGCN__)

INLINE uint numbers_of_word(uint word, uint is_high) {
    const uint4 table = PACKED(table);
    const uint codes = word >> 4 * is_high, low_bits = codes & 0x07070707u;
    return __builtin_amdgcn_perm(__builtin_amdgcn_perm(table.s3, table.s2, low_bits),
                                 __builtin_amdgcn_perm(table.s1, table.s0, low_bits),
                                 (codes >> 1 & 0x04040404u) | 0x03020100u);
}
#define table_numbers(word, is_high) IN_EACH_LANE(numbers_of_word, word, is_high)

#else

// Each bit of the codes halves the candidates of all four bytes at once. Where a table repeats, so do the choices.
#define CHOOSE(bit, clear, set) bitselect((vuint)(clear), (vuint)(set), mask##bit)
#define IN_ALL_BYTES(word, byte) (((word) >> 8 * (byte) & 0xFFu) * 0x01010101u)
#define ONE_OF_2(word, byte) CHOOSE(0, IN_ALL_BYTES(word, byte), IN_ALL_BYTES(word, byte + 1))
#define ONE_OF_4(word) CHOOSE(1, ONE_OF_2(word, 0), ONE_OF_2(word, 2))

INLINE vuint table_numbers(vuint word, uint is_high) {
    const uint4 table = PACKED(table);
    const vuint codes = word >> 4 * is_high;
#define MASK_OF_BIT(bit) ((codes >> (bit) & 0x01010101u) * 0xFFu)
    const vuint mask0 = MASK_OF_BIT(0), mask1 = MASK_OF_BIT(1), mask2 = MASK_OF_BIT(2), mask3 = MASK_OF_BIT(3);
    const vuint first = CHOOSE(2, ONE_OF_4(table.s0), ONE_OF_4(table.s1));
    const vuint second = CHOOSE(2, ONE_OF_4(table.s2), ONE_OF_4(table.s3));
    return CHOOSE(3, first, second);
}

#endif
