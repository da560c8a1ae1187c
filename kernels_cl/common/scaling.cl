// How one integer sum joins a float total. Every quantised matmul calls this, and nothing else, to do so.
//
// SCALE_ORDER  f32, weight_first, activation_first or product
#include "common/rounding.cl"

#ifdef HALF_NATIVE
#define HALF_PRODUCT(a, b) to_vfloat(to_vhalf(a) * to_vhalf(b))
#else
#define HALF_PRODUCT(a, b) KEEL_SCALE(0, KEEL_SCALE(0, a) * KEEL_SCALE(0, b))
#endif

// The sum times its weight scale is far inside f32's range, which the product of the two scales need not be.
#define SCALED_f32(sum, sw, sa) ((sum) * (sw)) * (sa)
#define SCALES_IN_f32 1
#define SCALED_weight_first(sum, sw, sa) HALF_PRODUCT(HALF_PRODUCT(sum, sw), sa)
#define SCALED_activation_first(sum, sw, sa) HALF_PRODUCT(HALF_PRODUCT(sum, sa), sw)
#define SCALED_product(sum, sw, sa) HALF_PRODUCT(sum, HALF_PRODUCT(sa, sw))

#if !HALF_CODES
// What the weights of one group share.
typedef struct {
    vfloat zero;  // read only with ZERO_POINTS
    vfloat scale;
    vfloat offset;
} Group;
#define GROUP_AT(columns, k)                                             \
    (Group) {                                                            \
        zero_at(columns, k), scale_at(columns, k), offset_at(columns, k) \
    }

// In one expression, the last product and the sum can be one instruction.
INLINE vfloat add_sum(TALLY_PARAM vfloat total, vfloat sum, vfloat weight_scale, float activation_scale) {
    return KEEL_ACCUMULATE(0, total, PASTE(SCALED_, SCALE_ORDER)(sum, weight_scale, (vfloat)activation_scale));
}

// A sum over unsigned weight codes is below 2^24, so the zero point leaves exactly in floats. That of a refined block
// can be larger. A GPU rounds it first, far below the step of its codes, and a CPU has the bits of its centred panels.
INLINE vfloat without_zero(vint raw, vfloat zero, float code_sum) {
#if !defined(FOR_GPU) && REFINES && BLOCK << NUMBER_BITS > 1024
    return to_vfloat(raw - to_vint(zero) * (int)code_sum);
#else
    return to_vfloat(raw) - zero * code_sum;
#endif
}

// An offset's share is always in f32, since the sum of a block's activations alone can pass the largest half.
INLINE vfloat add_block(TALLY_PARAM vfloat total, vint raw, Group group, float code_sum, float activation_scale) {
    const vfloat zero = ZERO_POINTS ? group.zero : (vfloat)SHARED_ZERO;
    const vfloat sum = ZERO_POINTS || SHARED_ZERO != 0 ? without_zero(raw, zero, code_sum) : to_vfloat(raw);
#if WEIGHT_OFFSETS && PASTE(SCALES_IN_, SCALE_ORDER)
    return KEEL_ACCUMULATE(0, total, (sum * group.scale + group.offset * code_sum) * activation_scale);
#else
    if (WEIGHT_OFFSETS) total += group.offset * (code_sum * activation_scale);
    return add_sum(TALLY total, sum, group.scale, activation_scale);
#endif
}
#endif
