// Attention with no local memory and no barrier, for GPUs on which staging only costs. A work-item takes a unit of
// common/key_splits.cl, a few keys at a time, and holds 16 bytes of each of their rows. Its sums, maximum and total
// stay in its record, so that a head of any length fits in Mali's 64 registers, and attention_merge.cl always follows.
// Neighbouring work-items read the same rows of K and V.
//
// HEADS       1 or 2. A repeated head writes the same record twice
// QUERY_FORM  how Q is read, as KEY_FORM says of K. It is rotated already
//
// The other parameters are those of common/key_splits.cl and gpu/cache_pieces.cl. VEC is 1.
#include "gpu/cache_pieces.cl"
#include "gpu/head_units.cl"

// Codes take more registers than floats.
#define TILE_KEYS (HAS_CODES(KEY_FORM) || HAS_CODES(VALUE_FORM) ? 3 : 4)
#define FOR_KEYS UNROLL for (int key = 0; key < TILE_KEYS; ++key)
#define SCORE(i) scores[(i) / TILE_KEYS][(i) % TILE_KEYS]
#define EACH_OF_4(X) X(0) X(1) X(2) X(3)
#define READ_PLAIN_QUERY(row, at) LOAD(INPUT_TYPE)(row + (at) * geometry.query.element, 1, 1)

// The planner keeps Q, K, V and the records within 4 GiB. Products of 64 bits would fill half the registers.
INLINE uint short_place(const Strides* strides, uint batch, uint head, uint row) {
    return (uint)strides->offset + batch * (uint)strides->batch + head * (uint)strides->head + row * (uint)strides->row;
}
#define ADDRESS(buffer, place) ((__global uchar*)(buffer) + (place) * (uint)sizeof(*(buffer)))

// A variable index would put the array in memory.
#define OF_HEAD(array, h) ((h) == 0 ? array[0] : array[HEADS - 1])

// Keys past the end repeat the last one, and are masked.
#define OWN_KEY min(first + key, end - 1)
#define ROW_PLACE(strides) short_place(&strides, BATCH_OF_KEY(batch, OWN_KEY), kv_head, OWN_KEY)

// A run is the elements in 16 bytes, which are used four at a time.
#define RUN_OF(form) (HAS_CODES(form) ? 16 : (form) >= form_f16 ? 8 : 4)
typedef struct {
    uint4 words;
    float scale;  // of codes
} Run;

INLINE Run run_of_words(uint4 words) {
    Run run;
    run.words = words;
    run.scale = 1;
    return run;
}

// The codes of q8_0 may start in the middle of a word. The load then starts 2 bytes early, and 2 more follow it.
INLINE Run read_run_of_codes(int form, __global const uchar* bytes, uint row, uint at) {
    const uint block = row + at / 32 * BLOCK_BYTES_OF(form);
    const uint codes = block + SCALE_BYTES_OF(form) + at % 32;
    const uint skew = form == form_i8 ? 0 : codes & 2;
    Run run = run_of_words(vload4(0, (__global const uint*)(bytes + (codes - skew))));
    run.scale = form == form_i8 ? *(__global const float*)(bytes + block)
                                : vload_half(0, (__global const half*)(bytes + block));
    const ushort8 pairs = as_ushort8(run.words);
    if (skew != 0)
        run.words = as_uint4((ushort8)(pairs.s1234, pairs.s567, *(__global const ushort*)(bytes + (codes + 14))));
    return run;
}

#define READ_OR_0(row, at, length, READ) (at < (length) ? READ(row, at) : 0)
#define READ_FOUR(row, at, length, READ)                                                                \
    (float4)(READ(row, at), READ_OR_0(row, at + 1, length, READ), READ_OR_0(row, at + 2, length, READ), \
             READ_OR_0(row, at + 3, length, READ))
#define READ_RUN(form, buffer, row, at, length, READ)                                       \
    (HAS_CODES(form)    ? read_run_of_codes(form, (__global const uchar*)buffer, row, at)   \
     : form == form_any ? run_of_words(as_uint4(READ_FOUR(buffer + row, at, length, READ))) \
                        : run_of_words(read_16_bytes(ADDRESS(buffer, row + at))))

// The four elements from `at` of a run.
INLINE float4 four_of(int form, Run run, uint at) {
    const uint2 pair = at < RUN_OF(form) / 2 ? run.words.lo : run.words.hi;
    if (HAS_CODES(form)) return convert_float4(as_char4(at % 8 == 0 ? pair.x : pair.y)) * run.scale;
    if (form == form_f16) return (float4)(floats_of_word(pair.x), floats_of_word(pair.y));
    if (form == form_bf16) return as_float4(convert_uint4(as_ushort4(pair)) << 16);
    return as_float4(run.words);
}

// Two sums of a record, which is aligned to 8 bytes where its length is even.
INLINE float2 read_sums(__global float* partials, uint record, uint at) {
    __global const float* sums = (__global const float*)ADDRESS(partials, record + at);
    if (VALUE_SIZE % 2 == 0) return *(__global const float2*)sums;
    return (float2)(sums[0], at + 1 < VALUE_SIZE ? sums[1] : 0);
}

INLINE void write_sums(float2 pair, __global float* partials, uint record, uint at) {
    __global float* sums = (__global float*)ADDRESS(partials, record + at);
    if (VALUE_SIZE % 2 == 0) {
        *(__global float2*)sums = pair;
    } else {
        sums[0] = pair.x;
        if (at + 1 < VALUE_SIZE) sums[1] = pair.y;
    }
}

// Turns scores into weights, and brings the record's `length` sums under the new maximum.
INLINE void weigh_scores(float* scores, __global float* partials, uint record, uint length) {
    __global float* maximum_and_total = (__global float*)ADDRESS(partials, record + length);
    const float2 before = vload2(0, maximum_and_total);
    float maximum = before.x;
    FOR_KEYS maximum = fmax(scores[key], maximum);
    const float correction = weight_of(before.x, maximum);
    float total = before.y * correction;
    FOR_KEYS {
        scores[key] = weight_of(scores[key], maximum);
        total += scores[key];
    }
    vstore2((float2)(maximum, total), 0, maximum_and_total);
    if (correction == 1) return;
    for (uint at = 0; at < length; at += 2)
        write_sums(correction == 0 ? (float2)0 : read_sums(partials, record, at) * correction, partials, record, at);
}

// Written out, since Mesa does not unroll loops of this size.
#define WITH_FOUR(X, four, form, length)                                                 \
    if (four < RUN_OF(form) && ((length) % RUN_OF(form) == 0 || at + four < (length))) { \
        X(four)                                                                          \
    }
#define FOR_EACH_FOUR(X, form, length) \
    WITH_FOUR(X, 0, form, length)      \
    WITH_FOUR(X, 4, form, length) WITH_FOUR(X, 8, form, length) WITH_FOUR(X, 12, form, length)

#define SET_QUERY(e) q[h].s##e = KEEL_SOURCE(0, x.s##e);
#define ADD_KEY(e) ADD_PRODUCT(scores[h][key], q[h].s##e, x.s##e);
#define ADD_KEYS(four)                                                                                       \
    float4 q[HEADS];                                                                                         \
    FOR_EACH_HEAD(h) {                                                                                       \
        const uint into = RUN_OF(QUERY_FORM) == 4 ? 0 : (at + four) % RUN_OF(QUERY_FORM);                    \
        const Run run =                                                                                      \
            READ_RUN(QUERY_FORM, queries, query_places[h], (at + four - into), HEAD_SIZE, READ_PLAIN_QUERY); \
        const float4 x = four_of(QUERY_FORM, run, into);                                                     \
        EACH_OF_4(SET_QUERY)                                                                                 \
    }                                                                                                        \
    FOR_KEYS {                                                                                               \
        const float4 x = four_of(KEY_FORM, runs[key], four);                                                 \
        FOR_EACH_HEAD(h) {                                                                                   \
            EACH_OF_4(ADD_KEY)                                                                               \
        }                                                                                                    \
    }

#define ADD_PAIR(two, pair_of_four)                                                      \
    if (VALUE_SIZE % RUN_OF(VALUE_FORM) == 0 || at + two < VALUE_SIZE) {                 \
        float2 sums[HEADS];                                                              \
        FOR_EACH_HEAD(h) sums[h] = read_sums(partials, records[h], at + two);            \
        FOR_KEYS {                                                                       \
            const float2 x = four_of(VALUE_FORM, runs[key], (two) / 4 * 4).pair_of_four; \
            FOR_EACH_HEAD(h) if (scores[h][key] != 0) {                                  \
                ADD_PRODUCT(sums[h].x, scores[h][key], x.x);                             \
                ADD_PRODUCT(sums[h].y, scores[h][key], x.y);                             \
            }                                                                            \
        }                                                                                \
        FOR_EACH_HEAD(h) write_sums(sums[h], partials, records[h], at + two);            \
    }
#define ADD_VALUES(four) ADD_PAIR(four, lo) ADD_PAIR(four + 2, hi)

__kernel void attention_direct(ATTENTION_PARAMS, SPLIT_PARAMS, long units) {
    const long item = GROUP_INDEX(0) * get_local_size(0) + get_local_id(0);
    if (item >= units) return;
    OPEN_UNIT(item);
    uint heads[HEADS];
    uint records[HEADS];
    FOR_EACH_HEAD(h) {
        heads[h] = HEAD_OF(h);
        const uint row = ((uint)batch * (uint)extent.size[2] + heads[h]) * (uint)extent.size[1] + (uint)query;
        records[h] = (row * splits + split) * (VALUE_SIZE + 2);
    }

    // VALUE_SIZE, for loops that Mesa would otherwise unroll.
    const uint length = extent.size[0];
    NO_UNROLL for (int h = 0; h < head_count; ++h) {
        for (uint at = 0; at < length; at += 2) write_sums(0, partials, OF_HEAD(records, h), at);
        const float maximum = FIRST_MAXIMUM(h);
        vstore2((float2)(maximum, weight_of(maximum, maximum)), 0, partials + (OF_HEAD(records, h) + VALUE_SIZE));
    }

    const uint end = LARGER(end_key, 0);
    for (uint first = first_key; first < end; first += TILE_KEYS) {
        bool is_seen = !HAS_MASK;
        NO_UNROLL for (uint at = 0; !is_seen && at < min(end - first, (uint)TILE_KEYS) * HEADS; ++at) {
            SEEK_HEAD(batch, OF_HEAD(heads, at % HEADS))
            float mask;
            READ_MASK(mask, query, first + at / HEADS);
            is_seen = mask != -INFINITY;
        }
        if (!is_seen) continue;

        float scores[HEADS][TILE_KEYS];
        uint query_places[HEADS];
        uint rows[TILE_KEYS];
        FOR_EACH_HEAD(h) FOR_KEYS scores[h][key] = 0;
        FOR_EACH_HEAD(h) query_places[h] = short_place(&geometry.query, batch, heads[h], query);
        FOR_KEYS rows[key] = ROW_PLACE(geometry.key);
        NO_UNROLL for (uint at = 0; at < HEAD_SIZE; at += RUN_OF(KEY_FORM)) {
            Run runs[TILE_KEYS];
            FOR_KEYS runs[key] = READ_RUN(KEY_FORM, keys, rows[key], at, HEAD_SIZE, READ_KEY);
            FOR_EACH_FOUR(ADD_KEYS, KEY_FORM, HEAD_SIZE)
        }

        float slopes[HEADS];
        FOR_EACH_HEAD(h) slopes[h] = SLOPE_OF(heads[h]);
        // Each round takes the first score and puts its own last, so that only one is at work.
        NO_UNROLL for (uint at = 0; at < HEADS * TILE_KEYS; ++at) {
            const uint key = at % TILE_KEYS;
            SEEK_HEAD(batch, OF_HEAD(heads, at / TILE_KEYS))
            float mask;
            READ_MASK(mask, query, OWN_KEY);
            const float score =
                masked_score(capped_score(scores[0][0], scale, soft_cap), mask, OF_HEAD(slopes, at / TILE_KEYS));
            UNROLL for (int i = 1; i < HEADS * TILE_KEYS; ++i) SCORE(i - 1) = SCORE(i);
            SCORE(HEADS * TILE_KEYS - 1) = first + key < end ? score : -INFINITY;
        }
        weigh_scores(scores[0], partials, records[0], length);
        if (heads[0] == heads[HEADS - 1]) {
            FOR_KEYS scores[HEADS - 1][key] = scores[0][key];
        } else {
            weigh_scores(scores[HEADS - 1], partials, records[HEADS - 1], length);
        }
        FOR_EACH_HEAD(h) FOR_KEYS scores[h][key] = KEEL_SOURCE(0, scores[h][key]);

        FOR_KEYS rows[key] = ROW_PLACE(geometry.value);
        NO_UNROLL for (uint at = 0; at < VALUE_SIZE; at += RUN_OF(VALUE_FORM)) {
            Run runs[TILE_KEYS];
            FOR_KEYS runs[key] = READ_RUN(VALUE_FORM, values, rows[key], at, VALUE_SIZE, READ_VALUE);
            FOR_EACH_FOUR(ADD_VALUES, VALUE_FORM, VALUE_SIZE)
        }
    }
}
