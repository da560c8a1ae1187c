// A recurrence whose state stays in registers. A work-group takes some rows of one head through all the tokens, and
// each row is shared by several work-items. They stage a chunk of tokens in local memory, and join their sums there.
// Only a form that recalls needs a barrier for each token: the sums of y wait until the chunk ends.
//
// GROUP           work-items in a work-group
// SLICES          work-items that share a row
// HELD            quads of a row that each holds. Quads past the row's end are zeros
// CHUNK           tokens that are staged at once
// ALIGNED_TOKENS  whether q, k and the other vectors of N elements can be read 16 bytes at a time
// ALIGNED_STATES  the same for the states, as they are read and as they are written
// VEC is 4, COLUMNS is a multiple of it, and the other parameters are those of common/recurrence.cl.
#include "common/recurrence.cl"

#define ROWS (GROUP / SLICES)
#define QUADS (SLICES * HELD)
#define STAGES_DECAYS (DECAY_BY_COLUMN && FORM != STATE_SPACE)
#define IF_USED(is_used, count) ((is_used) ? (count) : 1)

// Neighbouring work-items hold neighbouring quads, so that their loads join.
#define FOR_EACH_HELD(h, quad) UNROLL for (int h = 0, quad = slice; h < HELD; ++h, quad += SLICES)
#define IS_IN_ROW(quad) (QUADS * 4 == COLUMNS || (quad) * 4 < COLUMNS)

INLINE float4 read_quad(__global const float* row, int quad, long stride, bool is_aligned) {
    if (!IS_IN_ROW(quad)) return 0;
    if (is_aligned) return ((__global const float4*)row)[quad];
    row += 4 * quad * stride;
    return (float4)(row[0], row[stride], row[2 * stride], row[3 * stride]);
}

INLINE void write_quad(float4 x, __global float* row, int quad, long stride) {
    if (!IS_IN_ROW(quad)) return;
    if (ALIGNED_STATES) {
        ((__global float4*)row)[quad] = x;
    } else {
        row += 4 * quad * stride;
        row[0] = x.x;
        row[stride] = x.y;
        row[2 * stride] = x.z;
        row[3 * stride] = x.w;
    }
}

INLINE float sum_of_slices(__local const float* parts) {
    float sum = parts[0];
    UNROLL for (int slice = 1; slice < SLICES; ++slice) sum += parts[slice];
    return sum;
}

// Of a chunk's tokens, each with `width` places. The rounds are a constant, so that their loads are in flight at once.
#define FOR_OWN_SHARE(at, width) \
    UNROLL for (int turn = 0, at = item; turn < CHUNK * (width); turn += GROUP, at += GROUP) if (at < count * (width))

#define STAGE(name)     \
    staged_##name[at] = \
        read_quad(OF_TOKEN(name, first + at / QUADS, 0), at % QUADS, name##_view.stride[0], ALIGNED_TOKENS)
#define STAGED(name) staged_##name[t * QUADS + quad]

__kernel void recurrence_sliced(RECURRENCE_PARAMS) {
    __local float4 staged_queries[CHUNK * QUADS], staged_keys[CHUNK * QUADS];
    __local float4 staged_decays[IF_USED(STAGES_DECAYS, CHUNK * QUADS)];
    __local float4 staged_bonuses[IF_USED(FORM == RWKV6, CHUNK * QUADS)];
    __local float4 staged_as[IF_USED(FORM == RWKV7, CHUNK * QUADS)], staged_bs[IF_USED(FORM == RWKV7, CHUNK * QUADS)];
    __local float row_values[CHUNK * ROWS], row_rates[CHUNK * ROWS], row_decays[CHUNK * ROWS];
    __local float result_parts[CHUNK * GROUP] __attribute__((aligned(16)));
    // Tokens use the two halves in turn, so that one barrier is enough for each.
    __local float recalled_parts[IF_USED(RECALLS, 2 * GROUP)] __attribute__((aligned(16)));

    const long tiles = (uint)(sizes.rows + ROWS - 1) / ROWS;
    const long index = (uint)GROUP_INDEX(0) / (uint)tiles;
    OPEN_HEAD(index);
    const int item = get_local_id(0);
    const int slice = item % SLICES;
    const int own_row = item / SLICES;
    const int first_row = (GROUP_INDEX(0) - index * tiles) * ROWS;
    const int rows = SMALLER(sizes.rows - first_row, ROWS);
    const int row = first_row + SMALLER(own_row, rows - 1);

    float4 state[HELD], exponents[HELD];
    FOR_EACH_HELD(h, quad) {
        state[h] = read_quad(states + row * states_view.stride[1], quad, states_view.stride[0], ALIGNED_STATES);
        exponents[h] = FORM == STATE_SPACE && DECAY_BY_COLUMN ? read_quad(decays + row * decays_view.stride[1], quad,
                                                                          decays_view.stride[0], ALIGNED_TOKENS)
                                                              : 0;
    }

    int first = 0;
    do {
        const int count = CHUNK == 1 ? 1 : SMALLER(sizes.tokens - first, CHUNK);
        FOR_OWN_SHARE(at, QUADS) {
            STAGE(queries);
            STAGE(keys);
            if (STAGES_DECAYS) STAGE(decays);
            if (FORM == RWKV6) STAGE(bonuses);
            if (FORM == RWKV7) STAGE(as);
            if (FORM == RWKV7) STAGE(bs);
        }
        FOR_OWN_SHARE(at, ROWS) {
            const int token = first + at / ROWS;
            const int its_row = first_row + SMALLER(at % ROWS, rows - 1);
            const float rate = HAS_RATE ? *OF_TOKEN(rates, token, its_row) : 1;
            row_values[at] = *OF_TOKEN(values, token, its_row);
            if (HAS_RATE) row_rates[at] = rate;
            if (DECAY_BY_COLUMN) continue;
            row_decays[at] = FORM == STATE_SPACE
                                 ? exponential((float4)(rate * decays[its_row * decays_view.stride[1]])).x
                                 : *OF_TOKEN(decays, token, 0);
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        int t = 0;
        do {
            const float rate = HAS_RATE ? row_rates[t * ROWS + own_row] : 1;
            float written = row_values[t * ROWS + own_row];
            float4 result = 0, recalled = 0;
            FOR_EACH_HELD(h, quad) {
                if (FORM == RWKV6) result += (state[h] + written * STAGED(keys) * STAGED(bonuses)) * STAGED(queries);
                if (FORM == RWKV7) recalled += state[h] * STAGED(as);
                state[h] *= STAGES_DECAYS     ? STAGED(decays)
                            : DECAY_BY_COLUMN ? exponential(rate * exponents[h])
                                              : (float4)row_decays[t * ROWS + own_row];
                if (FORM == DELTA) recalled += state[h] * STAGED(keys);
            }
            float memory = 0;
#if RECALLS
            recalled_parts[t % 2 * GROUP + item] = FOLD_LANES(PLUS, recalled);
            barrier(CLK_LOCAL_MEM_FENCE);
            memory = sum_of_slices(recalled_parts + t % 2 * GROUP + own_row * SLICES);
#endif
            written = rate * (FORM == DELTA ? written - memory : written);
            FOR_EACH_HELD(h, quad) {
                state[h] += written * STAGED(keys);
                if (FORM == RWKV7) state[h] += memory * STAGED(bs);
                if (FORM != RWKV6) result += state[h] * STAGED(queries);
            }
            result_parts[t * GROUP + item] = FOLD_LANES(PLUS, result);

            const int age = (int)sizes.tokens - 1 - first - t;
            if (age < sizes.snapshots && own_row < rows) {
                __global float* snapshot = snapshots + age * snapshot_stride + row * SNAPSHOT_ROW_STRIDE;
                FOR_EACH_HELD(h, quad) write_quad(state[h], snapshot, quad, SNAPSHOT_COLUMN_STRIDE);
            }
        } while (++t < count);
        barrier(CLK_LOCAL_MEM_FENCE);

        FOR_OWN_SHARE(at, ROWS) {
            if (at % ROWS >= rows) continue;
            results[(first + at / ROWS) * result_stride + first_row + at % ROWS] =
                scale * sum_of_slices(result_parts + at * SLICES);
        }
        first += CHUNK;
    } while (first < sizes.tokens);
}
