// Planes of narrow fields, as part of formats/packed.cl: factors, and the extra bits of grids and trits.
// Each block of 256 has `count` fields of `bits`. Its words hold the low bits of each, as many as the largest power of
// two that fits. One more word, or half a word, holds the rest.

// The words that hold one field. To load them does not wait for them.
typedef struct {
    vuint low;
    vuint high;
} Field;

#define LOW_WIDTH(bits) ((bits) >= 16 ? 16 : (bits) >= 8 ? 8 : (bits) >= 4 ? 4 : 2)

// Field `first + i`. `first` is a constant at which a word starts, so that little of the address is left to compute.
INLINE Field load_field(__global const uchar* plane, uint lane, uint k, uint count, uint bits, uint first, uint i) {
    const uint low = LOW_WIDTH(bits);
    __global const uint* words = (__global const uint*)plane + k / 256 * (PACKED_COLUMNS * count * bits / 32) + lane;
    __global const uint* rest = words + PACKED_COLUMNS * count * low / 32;
    Field field;
    field.low = READ_LANES(uint, words + (first * low / 32 + i / (32 / low)) * PACKED_COLUMNS);
    field.high = 0;
    if (count * (bits - low) == 32) field.high = READ_LANES(uint, rest);
    // A lane of these is half as wide.
    if (count * (bits - low) == 16) field.high = to_vuint(READ_LANES(ushort, (__global const ushort*)rest - lane));
    return field;
}

INLINE vuint field_value(Field field, uint bits, uint first, uint i) {
    const uint low = LOW_WIDTH(bits), high = bits - low;
    return (field.low >> i % (32 / low) * low & ((1u << low) - 1)) |
           (field.high >> (first + i) * high & ((1u << high) - 1)) << low;
}

// The extra bits of the 32 depths that have `k`. A kernel that holds their words must hold these too.
#if EXTRA_BITS > 0
#define load_extra(columns, k) load_field((columns).zeros, (columns).lane, k, 8, EXTRA_BITS, 0, (k) / 32 % 8)
#define EXTRA_OF(field, k) field_value(field, EXTRA_BITS, 0, (k) / 32 % 8)
#else
#define load_extra(columns, k) ((Field){(vuint)0, (vuint)0})
#define EXTRA_OF(field, k) ((vuint)0)
#endif

#if EXTRA_BITS > 0 && defined(HELD_VECTORS)
#define SET_EXTRA(columns, field, k) (columns).extra = EXTRA_OF(field, k)
#define extra_at(columns, k) (columns).extra
#else
#define SET_EXTRA(columns, field, k)
#define extra_at(columns, k) EXTRA_OF(load_extra(columns, k), k)
#endif
#define HOLD_EXTRA(columns, k) SET_EXTRA(columns, load_extra(columns, k), k)

// A block has the factors of its groups' scales, and then those of their offsets.
#define BLOCK_GROUPS (WEIGHT_GROUP == 16 ? 16 : 8)
#define GROUP_IN_BLOCK(k) ((k) / (256 / BLOCK_GROUPS) % BLOCK_GROUPS)

INLINE Field load_factor(Columns columns, uint k, uint of_offset) {
    Field field = {(vuint)0, (vuint)0};
    if (FACTOR_BITS == 8) {
        field.low = as_vuint(to_vint(
            READ_LANES(char, (__global const char*)columns.factors + group_at(k) * PACKED_COLUMNS + columns.lane)));
    } else if (PACKED(has_factors_in_steps) && EXTRA_BITS > 0) {
        field = load_extra(columns, k);
    } else if (PACKED(has_factors_in_steps)) {
        field.low = READ_LANES(uint, CODES_AT(uint, columns, k / 32 * 32) + (CODE_BITS - 1) * PACKED_COLUMNS);
    } else if (FACTOR_BITS > 0) {
        field = load_field(columns.factors, columns.lane, k, PACKED(factor_count), FACTOR_BITS,
                           of_offset * BLOCK_GROUPS, GROUP_IN_BLOCK(k));
    }
    return field;
}

// In a step, a factor is the last of its bits.
INLINE vfloat factor_of(Field field, uint k, uint of_offset) {
    if (FACTOR_BITS == 0) return 1;
    if (FACTOR_BITS == 8) return SCALE_BYTES == 0 ? halved_e4m3(field.low & 0xFFu) : to_vfloat(as_vint(field.low));
    const vuint stored = !PACKED(has_factors_in_steps)
                             ? field_value(field, FACTOR_BITS, of_offset * BLOCK_GROUPS, GROUP_IN_BLOCK(k))
                         : EXTRA_BITS > 0 ? EXTRA_OF(field, k) >> LARGER(EXTRA_BITS - FACTOR_BITS, 0)
                                          : field.low >> 28;
    const float unit = PACKED(odd_factor_unit);
    return unit != 0 ? to_vfloat(as_vint(stored)) * (2 * unit) + unit
                     : to_vfloat(as_vint(stored) - PACKED(factor_zero));
}
