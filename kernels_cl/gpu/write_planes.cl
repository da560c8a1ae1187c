// Norms and quantises a row into the planes of gpu/row_planes.cl. Each work-item takes four depths, so VEC is 4.
//
// TEAM              work-items in the work-group, which must all call `write_planes`
// ACTIVATION_GROUP  activations that share a scale: a multiple of BLOCK, and at most 4 * TEAM
// REFINES_ALL       defined where every group is refined, and not only those with outliers
#include "common/quantise.cl"
#include "common/source.cl"
#include "gpu/row_planes.cl"

// The depths that one call writes.
#define TEAM_DEPTH (TEAM * 4)

#if INTEGER_SUMS

// JOIN_RUN joins `x` over the work-items that hold one run of `length` depths. They are integers, so any order will do.
#if defined(WARP) && ACTIVATION_GROUP <= 4 * WARP

#define PLANES_STORAGE __local int* const exchanged = (__local int*)team_values
#define JOIN_RUN(JOIN, x, length, values)                                                 \
    UNROLL for (int mask = 1; mask < (length) / 4; mask *= 2) {                           \
        const int other = as_int(exchange(as_float(x), mask, (__local float*)exchanged)); \
        x = JOIN(x, other);                                                               \
    }

#else

// One array for each exchange, so that none needs a second barrier.
#define PLANES_STORAGE __local int exchanged[3 * TEAM]
#define JOIN_RUN(JOIN, x, length, values)                                                  \
    {                                                                                      \
        (values)[TEAM_MEMBER] = x;                                                         \
        barrier(CLK_LOCAL_MEM_FENCE);                                                      \
        __local const int* run = (values) + TEAM_MEMBER / ((length) / 4) * ((length) / 4); \
        x = run[0];                                                                        \
        for (int i = 1; i < (length) / 4; ++i) x = JOIN(x, run[i]);                        \
    }

#endif

INLINE void write_quad(float4 codes, LEFT_SPACE uint* word) {
    *word = as_uint(convert_char4(convert_int4(codes)));
}

INLINE void write_planes(TALLY_PARAM const Source* source, int depth, uint first, LEFT_SPACE uint* row, uint pitch,
                         __local int* exchanged) {
    const uint k = first + TEAM_MEMBER * 4;
    const float4 x = k < depth ? read_source(source, k, lanes_before(depth, k), false) : (float4)0;
    const int4 sizes = larger_magnitude(0, KEEL_SOURCE(0, x));
    int largest = FOLD_4(LARGER, sizes);
    JOIN_RUN(LARGER, largest, ACTIVATION_GROUP, exchanged)

    const float steps = 1 << REMAINDER_BITS;
    const float coarse_scale = group_scale(largest);
    bool is_refined = REFINES && coarse_scale * (1 / steps) >= FLT_MIN;
#if REFINES && !defined(REFINES_ALL)
    const int4 own_votes = x == 0.0f ? (int4)0 : magnitude(x) < as_float(largest) * 0x1p-5f ? (int4)1 : (int4)-1;
    int votes = FOLD_4(PLUS, own_votes);
    JOIN_RUN(PLUS, votes, ACTIVATION_GROUP, exchanged + TEAM)
    is_refined = is_refined && votes >= 0;
#endif

    // A refined block changes the signs of both its scale and its codes.
    const float scale = is_refined ? coarse_scale * (1 / steps) : coarse_scale;
    const float sign = is_refined ? -1.0f : 1.0f;
    const float4 codes = sign * KEEL_CODES(x, codes_within(x, scale, is_refined ? LARGEST_CODE * steps : LARGEST_CODE));
    int sum = (int)FOLD_4(PLUS, codes);
    JOIN_RUN(PLUS, sum, BLOCK, exchanged + 2 * TEAM)

    if (k / STEP * STEP < depth) {
        const float4 high = is_refined ? nearest_whole(codes * (1 / steps)) : (float4)0;
        write_quad(codes - high * steps, row + CODES_PLACE(k, pitch) + k % 16 / 4);
        if (REFINES) write_quad(high, row + HIGH_CODES_PLACE(k, pitch) + k % 16 / 4);
        if (k % BLOCK == 0) IN_ROW(float2, row, SCALE_PLACE(k, pitch)) = (float2)(is_refined ? -scale : scale, sum);
    }
}

#else

#define PLANES_STORAGE __local int* const exchanged = 0

INLINE void write_planes(TALLY_PARAM const Source* source, int depth, uint first, LEFT_SPACE float* row, uint pitch,
                         __local int* exchanged) {
    const uint k = first + TEAM_MEMBER * 4;
    if (k / STEP * STEP >= depth) return;
    IN_ROW(float4, row, FLOATS_PLACE(k, pitch)) =
        k < depth ? read_source(source, k, lanes_before(depth, k), false) : (float4)0;
}

#endif
