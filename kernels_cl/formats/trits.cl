// The codes of TQ1_0, as part of formats/packed.cl. Eight trits are a number of 13 bits, with the first as its lowest
// digit. Its low 8 bits are a byte of the step's word, and the other 5 are among the extra bits.

// Each product and shift is a division by 81, 3, 9 or 27, exact in this range.
INLINE vuint decode_quad(Columns columns, uint k, uint q) {
    const uint octet = (k + 4 * q) % 32 / 8;
    const vuint low = code_word(columns, (k + 4 * q) / 32 * 32, 0) >> 8 * octet & 0xFFu;
    const vuint eight = low | (extra_at(columns, k + 4 * q) >> 5 * octet & 0x1Fu) << 8;
    const vuint last_four = eight * 6473 >> 19;
    const vuint four = (k / 4 + q) % 2 != 0 ? last_four : eight - 81 * last_four;
    // Each quotient goes into its byte, and three times that is taken from the byte before.
    return four + ((four * 171 >> 9) + ((four * 57 >> 9) << 8) + ((four * 19 >> 9) << 16)) * (256 - 3);
}
