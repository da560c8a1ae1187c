// Attention of one query or a few on a GPU. A work-group takes a unit of common/key_splits.cl, so the heads of a group
// share each read of K and V. LANES work-items share a row, and each keeps 8 elements of Q and of the output for each
// head in registers. Local memory only joins their sums, and a key that no head sees is not read.
//
// ITEMS             the work-group
// LANES             a multiple of 4 that is at least an eighth of the longer row
// ROWS              the rows of K, and as many of V, that those lanes have in flight. TILE_KEYS must be a multiple of 4
// QUERIES_IN_LOCAL  whether each tile reads Q from local memory instead, which leaves registers for unpacking codes
//
// The other parameters are those of common/key_splits.cl and gpu/cache_pieces.cl. VEC is 1.
#include "gpu/cache_pieces.cl"
#include "gpu/head_units.cl"

// A slot is the lanes of one row.
#define SLOTS (ITEMS / LANES)
#define TILE_KEYS (ROWS * SLOTS)
#define FOR_ROWS UNROLL for (int r = 0; r < ROWS; ++r)
#define FOR_ELEMENTS UNROLL for (int e = 0; e < 8; ++e)
#define OWN_KEY (r * SLOTS + slot)

// Between the two products a work-item has one head, and scores every SCORERS-th key for it.
#define SCORERS (ITEMS / HEADS)
#define OWN_SCORES ((TILE_KEYS + SCORERS - 1) / SCORERS)
#define FOR_OWN_SCORES \
    UNROLL for (int i = 0, key = scorer; i < OWN_SCORES; ++i, key += SCORERS) if (scorer < SCORERS && key < TILE_KEYS)

// Four more words on a line spread the lanes' reads over the banks.
#define PITCH (ITEMS + 4)
#define SHARES LARGER(LARGER(ROWS* HEADS, 8) * PITCH, HEADS * LANES * 8)

#define KEY_ELEMENT(e) element_of(KEY_FORM, lane, LANES, e)
#define QUERY_ELEMENT(h, e) query_rows[h * LANES * 8 + KEY_ELEMENT(e)]
#define VALUE_ELEMENT(e) element_of(VALUE_FORM, lane, LANES, e)

// KEY_ROW and VALUE_ROW of OWN_KEY, from a place that moves with the tile. Some GPUs multiply slowly in 64 bits.
#define FIRST_PLACE(strides) place(&strides, KEY_ROWS ? 0 : batch, kv_head, first_key + slot)
#define OWN_ROW(rows, strides, at) \
    (rows + at + r * SLOTS * strides.row + (KEY_ROWS ? BATCH_OF_KEY(batch, first + OWN_KEY) * strides.batch : 0))

#define READ_MASKS(first)                                                       \
    FOR_OWN_SCORES {                                                            \
        masks[i] = -INFINITY;                                                   \
        if ((first) + key < end_key) READ_MASK(masks[i], query, (first) + key); \
        all_masks[key][own_head] = masks[i];                                    \
    }

#define FETCH(piece, form, buffer, row, end, tail, length, AT, READ)                   \
    if (HAS_CODES(form)) {                                                             \
        const long start = row - buffer;                                               \
        piece.low = read_covering_bytes(form, buffer, start, end, tail, length, lane); \
        piece.high.x = start & 15;                                                     \
    } else {                                                                           \
        READ_PIECE(piece, form, row, length, AT, READ)                                 \
    }
#define PIECE_OF_CODES(piece, form, bytes, length) \
    piece_of_codes(form, (__local const uint*)&bytes[r][slot * LANES], piece.high.x, length, lane)

__attribute__((reqd_work_group_size(ITEMS, 1, 1))) __kernel void attention_decode(ATTENTION_PARAMS, SPLIT_PARAMS,
                                                                                  long key_bytes, long value_bytes) {
    __local float4 share_vectors[SHARES / 4];
    __local float* const shares = (__local float*)share_vectors;
    __local float4 score_vectors[HEADS][TILE_KEYS / 4 + 1];
    __local float all_masks[TILE_KEYS][HEADS] __attribute__((aligned(16)));
    __local float weights[TILE_KEYS][HEADS] __attribute__((aligned(16)));
    __local float corrections[HEADS];
    __local float maxima[HEADS];
    __local float totals[ITEMS];
    __local uint4 tails[2];
#if QUERIES_IN_LOCAL
    __local float query_rows[HEADS * LANES * 8] __attribute__((aligned(16)));
#else
    __local float* const query_rows = shares;
#endif
#if HAS_CODES(KEY_FORM)
    __local uint4 key_codes[ROWS][ITEMS];
#endif
#if HAS_CODES(VALUE_FORM)
    __local uint4 value_codes[ROWS][ITEMS];
#endif
    const int item = (uint)get_local_id(0) % ITEMS;
    const int lane = item % LANES;
    const int slot = item / LANES;
    const bool has_slot = slot < SLOTS;
    const int own_head = item % HEADS;
    const int scorer = item / HEADS;
    OPEN_UNIT((uint)GROUP_INDEX(0));
    SEEK_HEAD(batch, HEAD_OF(own_head))
    const float slope = SLOPE_OF(HEAD_OF(own_head));

    if (HAS_CODES(KEY_FORM)) copy_tail(&tails[0], keys, key_bytes, item);
    if (HAS_CODES(VALUE_FORM)) copy_tail(&tails[1], values, value_bytes, item);
    float masks[OWN_SCORES];
    READ_MASKS(first_key)
    for (int at = item; at < HEADS * LANES * 8; at += ITEMS) {
        OPEN_QUERY(batch, HEAD_OF(at / (LANES * 8)), query);
        query_rows[at] = at % (LANES * 8) < HEAD_SIZE ? READ_QUERY(at % (LANES * 8)) : 0.0f;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    float q[HEADS][8];
    float sums[HEADS][8];
    FOR_EACH_HEAD(h) FOR_ELEMENTS {
        q[h][e] = QUERY_ELEMENT(h, e);
        sums[h][e] = 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    float maximum = FIRST_MAXIMUM(own_head);
    float total = scorer == 0 ? weight_of(maximum, maximum) : 0.0f;

    long key_place = FIRST_PLACE(geometry.key);
    long value_place = FIRST_PLACE(geometry.value);
    for (long first = first_key; first < end_key; first += TILE_KEYS) {
        Piece k[ROWS];
        Piece v[ROWS];
        FOR_ROWS {
            k[r].low = k[r].high = v[r].low = v[r].high = 0;
            bool is_seen = false;
            FOR_EACH_HEAD(h) is_seen |= has_slot && all_masks[OWN_KEY][h] != -INFINITY;
            if (!is_seen) continue;
            __global const STORED(KEY_TYPE)* key_row = OWN_ROW(keys, geometry.key, key_place);
            __global const STORED(VALUE_TYPE)* value_row = OWN_ROW(values, geometry.value, value_place);
            FETCH(k[r], KEY_FORM, keys, key_row, key_bytes, &tails[0], HEAD_SIZE, KEY_ELEMENT, READ_KEY)
            FETCH(v[r], VALUE_FORM, values, value_row, value_bytes, &tails[1], VALUE_SIZE, VALUE_ELEMENT, READ_VALUE)
        }
        key_place += TILE_KEYS * geometry.key.row;
        value_place += TILE_KEYS * geometry.value.row;
#if HAS_CODES(KEY_FORM)
        FOR_ROWS key_codes[r][item] = k[r].low;
#endif
#if HAS_CODES(KEY_FORM) || HAS_CODES(VALUE_FORM)
        barrier(CLK_LOCAL_MEM_FENCE);
#endif
#if HAS_CODES(VALUE_FORM)
        // They wait here, and not in registers. Before the barrier, others may still read those of the last tile.
        FOR_ROWS value_codes[r][item] = v[r].low;
#endif
#if HAS_CODES(KEY_FORM)
        FOR_ROWS if (has_slot) k[r].low = PIECE_OF_CODES(k[r], KEY_FORM, key_codes, HEAD_SIZE);
#endif

#define ADD_KEY(e) ADD_PRODUCT(dot, QUERIES_IN_LOCAL ? QUERY_ELEMENT(h, e) : q[h][e], x.s##e);
#define SHARE_DOT      \
    float dot = 0;     \
    EACH_OF_8(ADD_KEY) \
    shares[(r * HEADS + h) * PITCH + item] = dot
#if QUERIES_IN_LOCAL
        // In this order, registers hold only one head of Q.
        FOR_EACH_HEAD(h) FOR_ROWS {
            const float8 x = floats_of(KEY_FORM, k[r]);
            SHARE_DOT;
        }
#else
        FOR_ROWS {
            const float8 x = floats_of(KEY_FORM, k[r]);
            FOR_EACH_HEAD(h) {
                SHARE_DOT;
            }
        }
#endif
        barrier(CLK_LOCAL_MEM_FENCE);

        float scores[OWN_SCORES];
        FOR_OWN_SCORES {
            __local const float4* parts =
                share_vectors + ((key / SLOTS * HEADS + own_head) * PITCH + key % SLOTS * LANES) / 4;
            float dot = 0;
            for (int part = 0; part < LANES / 4; ++part) {
                const float4 four = parts[part];
                dot = KEEL_ACCUMULATE(0, dot, FOLD_4(PLUS, four));
            }
            scores[i] = masked_score(capped_score(dot, scale, soft_cap), masks[i], slope);
            ((__local float*)score_vectors[own_head])[key] = scores[i];
        }
        READ_MASKS(first + TILE_KEYS)
        barrier(CLK_LOCAL_MEM_FENCE);

        float4 largest = maximum;
        for (int four = 0; four < TILE_KEYS / 4; ++four) largest = fmax(largest, score_vectors[own_head][four]);
        const float raised = FOLD_4(fmax, largest);
        const float correction = weight_of(maximum, raised);
        maximum = raised;
        total *= correction;
        if (scorer == 0) corrections[own_head] = correction;
        FOR_OWN_SCORES {
            const float weight = weight_of(scores[i], maximum);
            total += weight;
            weights[key][own_head] = KEEL_SOURCE(0, weight);
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        FOR_EACH_HEAD(h) if (corrections[h] != 1) FOR_ELEMENTS sums[h][e] = weighted(sums[h][e], corrections[h]);
        FOR_ROWS if (has_slot) {
#if HAS_CODES(VALUE_FORM)
            v[r].low = PIECE_OF_CODES(v[r], VALUE_FORM, value_codes, VALUE_SIZE);
#endif
            const float8 x = floats_of(VALUE_FORM, v[r]);
            FOR_EACH_HEAD(h) {
                const float weight = weights[OWN_KEY][h];
#define ADD_VALUE(e) ADD_PRODUCT(sums[h][e], weight, x.s##e);
                if (weight != 0) {
                    EACH_OF_8(ADD_VALUE)
                }
            }
        }
    }

    totals[item] = total;
    if (scorer == 0) maxima[own_head] = maximum;
    FOR_EACH_HEAD(h) {
        // Mesa does not unroll a loop of this size, and would keep the sums in memory if `h` were their index.
        FOR_EACH_HEAD(own)
        if (has_slot && own == h) FOR_ELEMENTS shares[slot * LANES * 8 + VALUE_ELEMENT(e)] = sums[own][e];
        barrier(CLK_LOCAL_MEM_FENCE);
        NO_UNROLL for (int at = item; h < head_count && at < VALUE_SIZE; at += ITEMS) {
            float sum = 0;
            for (int other = 0; other < SLOTS; ++other) sum = KEEL_ACCUMULATE(0, sum, shares[other * LANES * 8 + at]);
            float weight = 0;
            for (int other = 0; (at == 0 || splits == 1) && other < SMALLER(SCORERS, TILE_KEYS); ++other)
                weight += totals[other * HEADS + h];
            WRITE_SPLIT(h, sum, at, maxima[h], weight)
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
