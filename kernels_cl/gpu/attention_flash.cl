// Attention of many queries on a GPU's matrix units, in the shape of FlashAttention-2. A warp owns HALF_ROWS queries,
// and keeps Q, the scores, the running maximum and sum, and the output in registers. K and V are aligned rows of
// halves, and pass through local memory. Q and the weights become halves under a scale, and both products are summed in
// f32.
//
// Axis 0 counts the tiles of queries, axis 1 the heads and their slices, and axis 2 the batch and the splits of the
// keys.
//
// DEPTH             HEAD_SIZE, rounded up to 16
// SLICE             the columns of V that a work-group takes, a multiple of 16. A head with more is shared by several
// QUERIES_IN_LOCAL  whether Q is too long for the registers
// DENSE_ENDS        whether the rows of Q and of the output have a stride of 1
// HAS_SOFT_CAP      whether soft_cap is not 0
// PLAIN_MASK        whether the mask is one tensor, with a stride of 1 along the keys
// KEY_SCALES, VALUE_SCALES  whether attention_halves.cl left a scale for each row
//
// The other parameters are those of gpu/key_tiles.cl and common/tile_summaries.cl.
#include "common/key_splits.cl"
#include "gpu/key_tiles.cl"
#include "gpu/power_scales.cl"
#include "gpu/summary_places.cl"

// With the stride known, the loads of a row differ only in a constant.
#if PLAIN_MASK
#undef STRIDE
#define STRIDE(view, dense) 1
#endif

#define QUERY_STRIDE (DENSE_ENDS ? 1 : geometry.query.element)
#define OUTPUT_STRIDE (DENSE_ENDS ? 1 : output_view.stride[0])

#define SLICES ((VALUE_SIZE + SLICE - 1) / SLICE)
#define FOR_EACH(i, count) HALF_UNROLL for (int i = 0; i < (count); ++i)

// Sum `i` of fragment `f`, which is of the lane's query `r` and of column `column` in its tile.
#define FOR_SUMS(fragments) \
    FOR_EACH(f, fragments)  \
    FOR_EACH(i, HALF_SUMS)  \
    for (int once = 1, r = HALF_OWN_ROW(i), column = f * 16 + HALF_SUM_COLUMN(lane, i); once; once = 0)
#define FOR_SCORES FOR_SUMS(TILE_KEYS / 16)
#define FOR_OUTPUTS      \
    FOR_SUMS(SLICE / 16) \
    if (OWN_QUERY <= last_query && (VALUE_SIZE % SLICE == 0 || first_column + column < VALUE_SIZE))
#define FOR_OWN_QUERIES FOR_EACH(r, HALF_OWN_ROWS)

// Each phase finds its lane's place anew, so that what it derives from that takes no registers in the other phases.
#define OPEN_LANE                                              \
    const int item = item_from_here_on();                      \
    const int lane = (uint)item % HALF_LANES;                  \
    const int first_row = (uint)item / HALF_LANES * HALF_ROWS; \
    const bool leads_row = lane / HALF_ROW_LANE_STEP % HALF_ROW_LANES == 0;
#define OWN_QUERY (first_query + first_row + HALF_ROW(lane, r))

// Weights are at most 1, and 2^14 times them keeps small ones out of f16's subnormals.
#define WEIGHT_EXPONENT (IS_BF16 || VALUE_SCALES ? 0 : 14)
#define WEIGHT_SCALE (float)(1 << WEIGHT_EXPONENT)

// Tiles whose mask is nowhere above this wait until the others have raised the maxima, and are then mostly skipped.
#define FAINT_MASK -1024.0f

#ifdef HALF_LAYOUT_MMA
#define HAS_PREDICATES 1
#else
#define HAS_PREDICATES 0
#endif

#ifdef LARGE_REGISTER_FILE
#define REGISTER_FILE __attribute__((annotate("num-thread-per-eu 4")))
#else
#define REGISTER_FILE
#endif

// Its error is far below the rounding of a weight to a half.
INLINE float quick_exp2(float x) {
#if defined(MATRIX_PTX) || defined(MATRIX_TURING)
    __asm__("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#elif defined(HALF_TWIN)
    return exp2(x);
#else
    return native_exp2(x);
#endif
}

// RDNA 4's scheduler would read all of a tile's operands ahead, and spill Q to make room for them.
#ifdef MATRIX_RDNA4
#define END_READS_AHEAD __builtin_amdgcn_sched_barrier(0)
#else
#define END_READS_AHEAD
#endif

// A set of a lane's sums of the output.
#define SUM_WORDS ((SLICE / 16 * HALF_SUMS + 31) / 32)
#define WORD_OF_SUM ((f * HALF_SUMS + i) / 32)
#define BIT_OF_SUM (1u << (f * HALF_SUMS + i) % 32)

// The tiles are taken in runs of 32, each of which has a word with a bit for each tile, the first tile in the top bit.
#define RUN 32
#define BIT_OF(tile) (0x80000000u >> ((tile) - run))
#define FIRST_DUE (run + (int)clz(due))

#define LAST_ROW(tile) (key_count - 1 - (tile) * TILE_KEYS)
#define START_KEYS(tile)                                                                                   \
    start_tile(key_tile, held_keys, head_keys + (tile) * (TILE_KEYS * geometry.key.row), geometry.key.row, \
               LAST_ROW(tile), DEPTH, false)

WITH_SUB_GROUPS REGISTER_FILE __attribute__((reqd_work_group_size(ITEMS, 1, 1))) __kernel void attention_flash(
    ATTENTION_PARAMS SUMMARY_PARAMS, SPLIT_PARAMS, __global const float* key_scales, __global const float* value_scales,
    long padded_keys) {
    __local uint key_tile[HALF_TILE_WORDS(TILE_KEYS, DEPTH / 2)] __attribute__((aligned(16)));
    __local uint
        value_tile[TRANSPOSES_VALUES ? HALF_TILE_WORDS(SLICE, TILE_KEYS / 2) : HALF_TILE_WORDS(TILE_KEYS, SLICE / 2)]
        __attribute__((aligned(16)));
    // Each test reads it anew. Otherwise AMD's compiler stores the first pass's sums after the later passes.
    volatile __local int is_spoilt;
    __local uint infinite_sums[2][SUM_WORDS][ITEMS];  // those with a +inf among their terms, and those with a -inf
    HALF_STORAGE;

    // Under a causal mask the last queries have the most work, so they start first.
    const int query_tile = QUERY_TILES - 1 - GROUP_INDEX(0);
    const int first_query = query_tile * TILE_QUERIES;
    const int last_query = extent.size[1] - 1;
    const uint head = (uint)GROUP_INDEX(1) / SLICES;
    const uint kv_head = head / (uint)geometry.group;
    const int first_column = (uint)GROUP_INDEX(1) % SLICES * SLICE;
    const uint batch = (uint)GROUP_INDEX(2) / splits;
    const int split = (uint)GROUP_INDEX(2) % splits;
    const float slope = SLOPE_OF(head);
    SEEK_HEAD(batch, head)

    const int key_count = geometry.keys;
    const int seen_by_all = clamp(geometry.past + first_query + 1, 0L, geometry.keys);
    const int seen_by_any = clamp(geometry.past + first_query + TILE_QUERIES, 0L, geometry.keys);
    const int first_tile = split * (split_keys / TILE_KEYS);
    const int end_tile = min(first_tile + split_keys / TILE_KEYS, (seen_by_any + TILE_KEYS - 1) / TILE_KEYS);
    __global const ushort* head_keys = keys + place(&geometry.key, batch, kv_head, 0);
    __global const ushort* head_values = values + place(&geometry.value, batch, kv_head, 0) + first_column;
    const long first_scale = ((long)batch * ((uint)extent.size[2] / (uint)geometry.group) + kv_head) * padded_keys;

    float factors[HALF_OWN_ROWS];
#if HAS_MASK
    __local float query_sizes[TILE_QUERIES];
    __local float all_maxima[TILE_QUERIES];
    __global const float* mask_summaries = &MASK_SUMMARY(batch, head, query_tile, 0);
    __global const float* key_summaries = &KEY_SUMMARY(batch, kv_head, 0);
#endif
#if QUERIES_IN_LOCAL
#define FOR_EACH_STEP NO_UNROLL for (int step = 0; step < DEPTH / 16; ++step)
    __local uint query_rows[HALF_TILE_WORDS(TILE_QUERIES, DEPTH / 2)] __attribute__((aligned(16)));
#else
#define FOR_EACH_STEP FOR_EACH(step, DEPTH / 16)
    uint q[DEPTH / 16][HALF_ROW_WORDS];
#endif
#define QUERY_ELEMENT(e)                                                                          \
    (step * 16 + HALF_ROW_DEPTH(lane, e) < HEAD_SIZE                                              \
         ? KEEL_SOURCE(0, LOAD(INPUT_TYPE)(query_row + HALF_ROW_DEPTH(lane, 0) * QUERY_STRIDE +   \
                                               (step * 16 + HALF_ROW_DEPTH(0, e)) * QUERY_STRIDE, \
                                           1, 1))                                                 \
         : 0)
    FOR_OWN_QUERIES {
        OPEN_LANE
        const int row = first_row + HALF_ROW(lane, r);
        __global const STORED(INPUT_TYPE)* query_row =
            queries + place(&geometry.query, batch, head, min(OWN_QUERY, last_query));
        int largest = 0;
        float size = 0;
        FOR_EACH_STEP FOR_EACH(e, 2 * HALF_ROW_WORDS) {
            if (HALF_OWN_ROW(e) != r) continue;
            const float x = QUERY_ELEMENT(e);
            largest = larger_magnitude(largest, x);
            size += magnitude(x);
        }
        // A power of two or NaN, both of which order like their bits.
        float query_scale = IS_BF16 ? 1.0f : half_scale(largest);
#define LARGER_BITS(a, b) as_float(max(as_uint(a), as_uint(b)))
        JOIN_HALF_ROW(LARGER_BITS, query_scale)
#if HAS_MASK
        JOIN_HALF_ROW(PLUS, size)
        if (leads_row) query_sizes[row] = size;
#endif
        factors[r] = query_scale * (HAS_SOFT_CAP ? scale / soft_cap : scale);
        const float inverse = inverse_of_power(query_scale);
        FOR_EACH_STEP FOR_EACH(j, HALF_ROW_WORDS) {
            if (HALF_OWN_ROW(2 * j) != r) continue;
            const uint word = pack_halves(QUERY_ELEMENT(2 * j) * inverse, QUERY_ELEMENT(2 * j + 1) * inverse);
#if QUERIES_IN_LOCAL
            if (HALF_ROW_WORDS < 8 || leads_row)
                query_rows[HALF_PLACE(row, step * 8 + HALF_ROW_DEPTH(lane, 2 * j) / 2, TILE_QUERIES, DEPTH / 2)] = word;
#else
            q[step][j] = word;
#endif
        }
    }
    if (get_local_id(0) == 0) is_spoilt = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    // The first pass is compiled apart, so that nothing of the others is in its loop.
    FOR_EACH(is_later, 2) NO_UNROLL for (int pass = is_later; pass < (is_later && is_spoilt ? ALL_PASSES : 1); ++pass) {
        OPEN_LANE
        float sums[SLICE / 16][HALF_SUMS];
        float maxima[HALF_OWN_ROWS];
        float totals[HALF_OWN_ROWS];  // the lane's share of the sum of the weights
        float peaks[HALF_OWN_ROWS];  // with VALUE_SCALES, the largest weight times its scale, by which sums are divided
        int seen[HALF_OWN_ROWS];
        FOR_SUMS(SLICE / 16) sums[f][i] = 0;
        FOR_OWN_QUERIES {
            seen[r] = clamp(geometry.past + OWN_QUERY + 1, 0L, geometry.keys);
            maxima[r] = split == 0 ? SINK_AT(batch, head, min(OWN_QUERY, last_query)) : -INFINITY;
            totals[r] = weight_of(maxima[r], maxima[r]) * (WEIGHT_SCALE / HALF_ROW_LANES);
            peaks[r] = 0;
        }

        int rounds = 1;
        NO_UNROLL for (int round = 0, run = first_tile; round < rounds;) {
            const int run_length = clamp(end_tile - run, 0, RUN);
            uint due = run_length == 0 ? 0 : ~0u << (RUN - run_length);
            uint unmasked = ~0u;
#if HAS_MASK
            float least_maximum = INFINITY;
            float query_size = 0;
            NO_UNROLL for (int row = 0; round == 1 && row < TILE_QUERIES; ++row) {
                least_maximum = fmin(least_maximum, all_maxima[row]);
                query_size = LARGER_BITS(query_size, magnitude(query_sizes[row]));
            }
            NO_UNROLL for (int tile = run; tile < run + run_length; ++tile) {
                const float summary = mask_summaries[tile];
                const bool is_faint = summary <= FAINT_MASK;
                if (is_faint && summary != -INFINITY) rounds = 2;
                const bool is_due = round == 0
                                        ? !is_faint
                                        : is_faint && !weighs_nothing(summary, slope, query_size, key_summaries[tile],
                                                                      scale, soft_cap, least_maximum);
                if (!is_due) due &= ~BIT_OF(tile);
                if (summary != ALL_ZERO) unmasked &= ~BIT_OF(tile);
            }
#endif
            uint4 held_keys[OWN_PIECES(DEPTH, false)];
            if (due != 0) START_KEYS(FIRST_DUE);
            while (due != 0) {
                const int tile = FIRST_DUE;
                due &= ~BIT_OF(tile);
                const int first_key = tile * TILE_KEYS;
                finish_tile(key_tile, held_keys, DEPTH, false);
                barrier(CLK_LOCAL_MEM_FENCE);

                uint4 held_values[OWN_PIECES(SLICE, TRANSPOSES_VALUES)];
                start_tile(value_tile, held_values, head_values + first_key * geometry.value.row, geometry.value.row,
                           LAST_ROW(tile), SLICE, TRANSPOSES_VALUES);
                const bool is_open = first_key + TILE_KEYS <= seen_by_all && (unmasked & BIT_OF(tile)) != 0;

                float scores[TILE_KEYS / 16][HALF_SUMS];
                FOR_SCORES scores[f][i] = 0;
                FOR_EACH(step, DEPTH / 16) {
#if QUERIES_IN_LOCAL
                    uint rows[HALF_ROW_WORDS];
                    read_half_rows(rows, query_rows, first_row, step * 8, TILE_QUERIES, DEPTH / 2, lane);
#else
                    const uint* rows = q[step];
#endif
                    FOR_EACH(f, TILE_KEYS / 16) {
                        uint columns[HALF_COLUMN_WORDS];
                        read_half_columns(columns, key_tile, f * 16, step * 8, TILE_KEYS, DEPTH / 2, lane);
                        multiply_halves(scores[f], rows, columns, half_exchange);
                    }
                    if (step % 4 == 3) END_READS_AHEAD;
                }

                FOR_SCORES {
                    const float key_scale = KEY_SCALES ? key_scales[first_scale + first_key + column] : 1.0f;
                    // As a plain product it could fuse with the subtraction of the maximum, which is of rounded ones.
                    const float score = fma(scores[f][i], factors[r] * key_scale, 0.0f);
                    scores[f][i] = HAS_SOFT_CAP ? soft_cap * safe_tanh(score) : score;
                }
                if (!is_open) FOR_SCORES {
                        const bool is_seen =
                            f * 16 + HALF_SUM_COLUMN(0, i) < seen[r] - first_key - HALF_SUM_COLUMN(lane, 0);
                        const int query = min(OWN_QUERY, last_query);
                        float mask = 0;
                        // NVIDIA predicates a plain load. Anything else would branch, and then the loads would not
                        // overlap.
                        const bool is_predicated = PLAIN_MASK && HAS_PREDICATES;
                        if (is_predicated && is_seen)
                            READ_MASK(mask, query,
                                      (long)first_key + HALF_SUM_COLUMN(lane, 0) + (f * 16 + HALF_SUM_COLUMN(0, i)));
                        if (!is_predicated) READ_MASK(mask, query, (uint)min(first_key + column, key_count - 1));
                        const float score = HAS_MASK ? masked_score(scores[f][i], mask, slope) : scores[f][i];
                        scores[f][i] = is_seen ? score : -INFINITY;
                    }

                float raised[HALF_OWN_ROWS];
                float corrections[HALF_OWN_ROWS];
                FOR_OWN_QUERIES raised[r] = maxima[r];
                FOR_SCORES raised[r] = fmax(raised[r], scores[f][i]);
                FOR_OWN_QUERIES {
                    JOIN_HALF_ROW(fmax, raised[r])
                    const float before = maxima[r];
                    maxima[r] = raised[r];
                    if (raised[r] == -INFINITY) raised[r] = 0;
                    corrections[r] = quick_exp2((before - raised[r]) * M_LOG2E_F);
                    totals[r] *= corrections[r];
                }
                FOR_SCORES {
                    scores[f][i] = quick_exp2(fma(scores[f][i] - raised[r], M_LOG2E_F, (float)WEIGHT_EXPONENT));
                    totals[r] += scores[f][i];
                }
#if VALUE_SCALES
                FOR_OWN_QUERIES raised[r] = fmax(peaks[r] * corrections[r], 0x1p-110f);
                FOR_SCORES {
                    if (!is_later || pass == FINITE_PASS)
                        scores[f][i] *= value_scales[first_scale + first_key + column];
                    raised[r] = fmax(raised[r], scores[f][i]);
                }
                FOR_OWN_QUERIES {
                    JOIN_HALF_ROW(fmax, raised[r])
                    const float inverse = 1.0f / raised[r];
                    corrections[r] = peaks[r] * corrections[r] * inverse;
                    peaks[r] = raised[r];
                    raised[r] = inverse * 0x1p14f;
                }
                FOR_SCORES scores[f][i] *= raised[r];
#endif
                FOR_SUMS(SLICE / 16) sums[f][i] *= corrections[r];

                finish_tile(value_tile, held_values, SLICE, TRANSPOSES_VALUES);
                if (is_later) keep_values_of_pass(value_tile, SLICE, pass);
                barrier(CLK_LOCAL_MEM_FENCE);
                if (due != 0) START_KEYS(FIRST_DUE);

                FOR_EACH(step, TILE_KEYS / 16) {
                    END_READS_AHEAD;
                    uint weights[HALF_ROW_WORDS];
                    rows_from_sums(weights, scores[step], half_exchange);
                    FOR_EACH(f, SLICE / 16) {
                        uint columns[HALF_COLUMN_WORDS];
#if TRANSPOSES_VALUES
                        read_half_columns(columns, value_tile, f * 16, step * 8, SLICE, TILE_KEYS / 2, lane);
#else
                        read_half_columns_across(columns, value_tile, step * 16, f * 8, TILE_KEYS, SLICE / 2, lane);
#endif
                        multiply_halves(sums[f], weights, columns, half_exchange);
                    }
                }
            }

            run += RUN;
            const bool ends_round = run >= end_tile;
            if (ends_round) ++round, run = first_tile;
#if HAS_MASK
            const bool starts_second = ends_round && round < rounds;
            FOR_OWN_QUERIES if (leads_row && starts_second) all_maxima[first_row + HALF_ROW(lane, r)] = maxima[r];
            barrier(CLK_LOCAL_MEM_FENCE);
#endif
        }

        if (!is_later) {
            float zero_if_finite = 0;
            FOR_SUMS(SLICE / 16) zero_if_finite += sums[f][i] * 0;
            if (zero_if_finite != 0) atomic_or(&is_spoilt, 1);
        } else if (pass != FINITE_PASS) {
            const int sign = pass - PLUS_INFINITY_PASS;
            FOR_EACH(word, SUM_WORDS) infinite_sums[sign][word][item] = 0;
            FOR_SUMS(SLICE / 16) if (sums[f][i] > 0) infinite_sums[sign][WORD_OF_SUM][item] |= BIT_OF_SUM;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR_OWN_QUERIES {
            JOIN_HALF_ROW(PLUS, totals[r])
        }

        // After the loop, Intel's compiler would keep a second copy of all sums for this.
        if (is_later ? pass == FINITE_PASS : !is_spoilt) {
            OPEN_LANE
            float units[HALF_OWN_ROWS];
            FOR_OWN_QUERIES {
                totals[r] /= WEIGHT_SCALE;
                units[r] = VALUE_SCALES ? peaks[r] * 0x1p-14f : 1 / WEIGHT_SCALE;
                if (splits == 1) units[r] *= inverse_of(totals[r]);
            }
            FOR_SUMS(SLICE / 16) {
                sums[f][i] = KEEL_ACCUMULATE(0, 0.0f, sums[f][i] * units[r]);
                if (is_later && (infinite_sums[0][WORD_OF_SUM][item] & BIT_OF_SUM) != 0) sums[f][i] += INFINITY;
                if (is_later && (infinite_sums[1][WORD_OF_SUM][item] & BIT_OF_SUM) != 0) sums[f][i] -= INFINITY;
            }
#define OWN_COLUMN ((long)(first_column + HALF_SUM_COLUMN(lane, 0)) + (f * 16 + HALF_SUM_COLUMN(0, i)))
#define RECORD PARTIAL_OF(batch, head, OWN_QUERY, split)
#define OUTPUT (output + output_start + OWN_QUERY * output_view.stride[1] + OWN_COLUMN * OUTPUT_STRIDE)
            if (splits == 1) {
                FOR_OUTPUTS STORE(OUTPUT_TYPE)(KEEL_STORE(0, sums[f][i]), OUTPUT, 1, 1);
            } else {
                FOR_OUTPUTS RECORD[OWN_COLUMN] = sums[f][i];
                FOR_OWN_QUERIES if (leads_row && first_column == 0 && OWN_QUERY <= last_query) {
                    vstore2((float2)(maxima[r], totals[r]), 0, RECORD + VALUE_SIZE);
                }
            }
        }
    }
}
