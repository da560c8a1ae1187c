// Attention of one query or a few on a CPU. Vectors lie along the rows of K and V, which are read where they are, once
// for all the heads of a unit. One work-item for each core draws units from a counter, and the last to
// finish merges the splits.
//
// The parameters are those of common/key_splits.cl.
#include "common/key_splits.cl"
#include "common/merge_splits.cl"
#include "cpu/tickets.cl"

#define TILE_KEYS 32
#define TILE_VECTORS (TILE_KEYS / VEC)
// Vectors of V that are summed in registers at once.
#define RUN SMALLER(VALUE_VECTORS, HEADS <= 2 ? 4 : 2)
// So that memory is never idle, the products with K ask for V, and each run of V for this much of the next keys.
#define KEY_SHARE ((HEAD_SIZE * RUN + VALUE_VECTORS - 1) / VALUE_VECTORS)

// Lane i becomes the sum of the lanes of parts[i].
INLINE vfloat sum_each(TALLY_PARAM vfloat parts[VEC]) {
    UNROLL for (int count = VEC / 2; count > 0; count /= 2) {
        UNROLL for (int i = 0; i < count; ++i) {
            const vfloat a = parts[2 * i];
            const vfloat b = parts[2 * i + 1];
            parts[i] = KEEL_ACCUMULATE(0, (vfloat)(a.even, b.even), (vfloat)(a.odd, b.odd));
        }
    }
    return parts[0];
}

__kernel void attention_stream(ATTENTION_PARAMS, SPLIT_PARAMS, TICKET_PARAMS) {
    int ticket;
    while ((ticket = DRAW_TICKET) < tickets) {
        OPEN_UNIT(ticket);
        NO_UNROLL for (long key = first_key; key < SMALLER(first_key + TILE_KEYS, end_key); ++key)
            PREFETCH_ROW(KEY_ROW(batch, kv_head, key), HEAD_SIZE);
        vfloat q[HEADS][HEAD_VECTORS];
        vfloat sums[HEADS][VALUE_VECTORS];
        vfloat weights[HEADS];
        float maxima[HEADS];
        float slopes[HEADS];
        NO_UNROLL for (int h = 0; h < HEADS; ++h) {
            OPEN_QUERY(batch, HEAD_OF(h), query);
            NO_UNROLL for (int i = 0; i < HEAD_VECTORS; ++i) q[h][i] = READ_QUERY(i * VEC);
            for (int i = 0; i < VALUE_VECTORS; ++i) sums[h][i] = 0;
            maxima[h] = FIRST_MAXIMUM(h);
            weights[h] = first_lanes(weight_of(maxima[h], maxima[h]), 1, 0);
            slopes[h] = SLOPE_OF(HEAD_OF(h));
        }

        for (long first = first_key; first < end_key; first += TILE_KEYS) {
            const int count = SMALLER(TILE_KEYS, end_key - first);
            const int vectors = (count + VEC - 1) / VEC;
            vfloat scores[HEADS][TILE_VECTORS];
            vint is_open = 0;
            NO_UNROLL for (int h = 0; h < HEADS; ++h) {
                SEEK_HEAD(batch, HEAD_OF(h))
                NO_UNROLL for (int v = 0; v < vectors; ++v) {
                    vfloat mask;
                    READ_MASK(mask, query, first + v * VEC);
                    scores[h][v] = first_lanes(mask, count - v * VEC, -INFINITY);
                    is_open |= scores[h][v] != -INFINITY;
                }
            }
            if (!any(is_open)) continue;

            __global const STORED(VALUE_TYPE) * value_rows[TILE_KEYS];
            __global const STORED(KEY_TYPE) * coming_rows[TILE_KEYS];
            NO_UNROLL for (int v = 0; v < vectors; ++v) {
                vfloat dots[HEADS][VEC];
                NO_UNROLL for (int lane = 0; lane < VEC; ++lane) {
                    const long key = SMALLER(first + v * VEC + lane, end_key - 1);
                    __global const STORED(KEY_TYPE)* row = KEY_ROW(batch, kv_head, key);
                    value_rows[v * VEC + lane] = VALUE_ROW(batch, kv_head, key);
                    PREFETCH_ROW(value_rows[v * VEC + lane], VALUE_SIZE);
                    coming_rows[v * VEC + lane] = row + (key + TILE_KEYS < end_key ? TILE_KEYS * geometry.key.row : 0);
                    vfloat dot[HEADS];
                    FOR_EACH_HEAD(h) dot[h] = 0;
                    _Pragma("unroll 8") for (int i = 0; i < HEAD_VECTORS; ++i) {
                        const vfloat k = READ_KEY(row, i * VEC);
                        FOR_EACH_HEAD(h) ADD_PRODUCT(dot[h], q[h][i], k);
                    }
                    FOR_EACH_HEAD(h) dots[h][lane] = dot[h];
                }
                NO_UNROLL for (int h = 0; h < HEADS; ++h) scores[h][v] =
                    masked_score(capped_score(sum_each(TALLY dots[h]), scale, soft_cap), scores[h][v], slopes[h]);
            }

            float probabilities[HEADS][TILE_KEYS];
            vfloat corrections[HEADS];
            vint has_zero = 0;
            NO_UNROLL for (int h = 0; h < HEADS; ++h) {
                vfloat largest = maxima[h];
                NO_UNROLL for (int v = 0; v < vectors; ++v) largest = LARGER(scores[h][v], largest);
                const float maximum = FOLD_LANES(LARGER, largest);
                corrections[h] = weight_of(maxima[h], maximum);
                maxima[h] = maximum;
                weights[h] *= corrections[h];
                has_zero |= first > first_key ? corrections[h] == 0.0f : (vint)0;
                NO_UNROLL for (int v = 0; v < vectors; ++v) {
                    const vfloat weight = weight_of(scores[h][v], maximum);
                    weights[h] += weight;
                    has_zero |= first_lanes(weight, count - v * VEC, 1) == 0.0f;
                    VSTORE(KEEL_SOURCE(0, weight), probabilities[h] + v * VEC);
                }
            }

            // 0 times infinity is NaN, so a tile in which something weighs nothing takes a loop that tests each weight.
            if (any(has_zero)) {
                NO_UNROLL for (int i = 0; i < VALUE_VECTORS; ++i) {
                    FOR_EACH_HEAD(h) sums[h][i] = weighted(sums[h][i], corrections[h]);
                }
                NO_UNROLL for (int key = 0; key < count; ++key) {
                    bool has_weight = false;
                    FOR_EACH_HEAD(h) has_weight |= probabilities[h][key] != 0;
                    NO_UNROLL for (int i = 0; has_weight && i < VALUE_VECTORS; ++i) {
                        const vfloat value = READ_VALUE(value_rows[key], i * VEC);
                        FOR_EACH_HEAD(h) ADD_WEIGHTED(sums[h][i], probabilities[h][key], value);
                    }
                }
                continue;
            }

            NO_UNROLL for (int start = 0; start < VALUE_VECTORS; start += RUN) {
#define FOR_EACH_IN_RUN(i) \
    UNROLL for (int i = 0; i < RUN; ++i) if (VALUE_VECTORS % RUN == 0 || start + i < VALUE_VECTORS)
                vfloat run[HEADS][RUN];
                FOR_EACH_IN_RUN(i) FOR_EACH_HEAD(h) run[h][i] = sums[h][start + i] * corrections[h];
                NO_UNROLL for (int key = 0; key < count; ++key) {
                    PREFETCH_ROW(coming_rows[key] + start / RUN * KEY_SHARE, KEY_SHARE);
                    FOR_EACH_IN_RUN(i) {
                        const vfloat value = READ_VALUE(value_rows[key], (start + i) * VEC);
                        FOR_EACH_HEAD(h) ADD_PRODUCT(run[h][i], probabilities[h][key], value);
                    }
                }
                FOR_EACH_IN_RUN(i) FOR_EACH_HEAD(h) sums[h][start + i] = run[h][i];
            }
        }

        NO_UNROLL for (int h = 0; h < head_count; ++h) {
            const float weight = FOLD_LANES(PLUS, weights[h]);
            NO_UNROLL for (int i = 0; i < VALUE_VECTORS; ++i) {
                WRITE_SPLIT(h, sums[h][i], i * VEC, maxima[h], weight)
            }
        }
    }
    for (long row = 0;
         splits > 1 && IS_LAST_TO_FINISH(ticket) && row < extent.size[3] * extent.size[2] * extent.size[1]; ++row) {
        merge_splits(TALLY partials + row * splits * (VALUE_SIZE + 2), splits, VALUE_SIZE, 0, VALUE_SIZE,
                     output + offset_of(&extent, &output_view, row, 1), output_view.stride[0]);
    }
}
