// Quantises 32 values into one of ggml's blocks, by the rule of BlockFormat::quantise.
//
// BLOCK_TYPE  a type that BlockFormat::is_direct holds for
#include "formats/blocks.cl"

#define BLOCK_BITS FORMAT(code_bits)
#define BLOCK_ZERO FORMAT(zero)
#define BLOCK_OFFSET (FORMAT(offset_at) >= 0)

#if FORMAT(has_table)
#define NUMBER_OF(code) FIRST_LANE(PASTE(numbers_, BLOCK_TYPE)((vuint)(code)))

INLINE void write_block(const float x[32], __global uchar* block) {
    float extreme = 0;
    bool is_finite = true;
    for (int i = 0; i < 32; ++i) {
        extreme = fabs(x[i]) > fabs(extreme) ? x[i] : extreme;
        is_finite &= fabs(x[i]) < INFINITY;
    }
    const float inverse = fabs(extreme) < 1e-15f ? 0 : 1 / (extreme / NUMBER_OF(0));

    uint codes[32];
    float products = 0;
    float squares = 0;
    NO_UNROLL for (int i = 0; i < 32; ++i) {
        codes[i] = 0;
        UNROLL for (int code = 1; code < 16; ++code) codes[i] +=
            x[i] * inverse >= (NUMBER_OF(code - 1) + NUMBER_OF(code)) / 2;
        const float value = NUMBER_OF(codes[i]);
        products += x[i] * x[i] * value * x[i];
        squares += x[i] * x[i] * value * value;
    }
    vstore_half(!is_finite ? NAN : inverse == 0 ? 0 : products / squares, 0, (__global half*)block);
    for (int i = 0; i < 16; ++i) block[2 + i] = codes[i] | codes[i + 16] << 4;
}
#else
INLINE void write_block(const float x[32], __global uchar* block) {
    float least = x[0];
    float most = x[0];
    float extreme = 0;
    bool is_finite = true;
    for (int i = 0; i < 32; ++i) {
        least = SMALLER(x[i], least);
        most = LARGER(x[i], most);
        extreme = fabs(x[i]) > fabs(extreme) ? x[i] : extreme;
        is_finite &= fabs(x[i]) < INFINITY;
    }
    const float highest = (1 << BLOCK_BITS) - 1;
    const float offset = BLOCK_OFFSET ? least : 0;
    const float scale = !is_finite        ? NAN
                        : BLOCK_BITS == 8 ? fabs(extreme) / 127
                        : BLOCK_OFFSET    ? (most - least) / highest
                                          : extreme / -BLOCK_ZERO;
    const float inverse = scale == 0 ? 0 : BLOCK_BITS == 8 ? 127 / fabs(extreme) : 1 / scale;
    vstore_half(scale, 0, (__global half*)block);
    if (BLOCK_OFFSET) vstore_half(offset, 1, (__global half*)block);
    block += BLOCK_OFFSET ? 4 : 2;

    uint codes[32];
    uint fifth_bits = 0;
    for (int i = 0; i < 32; ++i) {
        const float steps = (x[i] - offset) * inverse;
        const float code = BLOCK_BITS == 8 ? rint(steps) + BLOCK_ZERO : steps + (BLOCK_ZERO + 0.5f);
        codes[i] = code > 0 ? SMALLER(code, highest) : 0;
        fifth_bits |= (codes[i] >> 4 & 1) << i;
    }
    for (int i = 0; BLOCK_BITS == 8 && i < 32; ++i) block[i] = codes[i] ^ 0x80;
    for (int i = 0; BLOCK_BITS == 5 && i < 4; ++i) *block++ = fifth_bits >> 8 * i;
    for (int i = 0; BLOCK_BITS < 8 && i < 16; ++i) block[i] = (codes[i] & 0xF) | codes[i + 16] << 4;
}
#endif
