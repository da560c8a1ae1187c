// A recurrence in which a work-item takes a few rows of one head's state through all the tokens.
// A vector's lanes are rows, so no sum crosses lanes. The rows stay in private memory, which on a CPU is the first
// cache.
//
// TILE_VECTORS  vectors of rows that a work-item takes
// DENSE_TOKENS  whether q, k and the other vectors of N elements have a stride of 1
// The other parameters are those of common/recurrence.cl.
#include "common/recurrence.cl"
#include "common/state_rows.cl"

#define TILE_ROWS (TILE_VECTORS * VEC)
#define FOR_TILE(v) UNROLL for (int v = 0; v < TILE_VECTORS; ++v)

// Columns add to several sums in turn, since an addition takes longer than a column does.
#define SUMS (COLUMNS % 2 == 0 ? 2 : 1)
#define FOR_EACH_COLUMN(i, sum)                                          \
    _Pragma("unroll 2") for (int pair = 0; pair < COLUMNS; pair += SUMS) \
        UNROLL for (int sum = 0, i = pair; sum < SUMS; ++sum, ++i)

#define COLUMN(name, token, i) (OF_TOKEN(name, token, 0)[(i) * (DENSE_TOKENS ? 1 : name##_view.stride[0])])
#define ROWS(name, token, v) load_f32(OF_TOKEN(name, token, row[v]), name##_view.stride[0], lanes[v])

// What a token multiplies the state by before it changes it. A decay that is the same for all columns comes after.
#define RECALLED_BY(token, i) \
    (FORM == RWKV7 ? COLUMN(as, token, i) : COLUMN(keys, token, i) * (DECAY_BY_COLUMN ? COLUMN(decays, token, i) : 1))

// Tokens lie pages apart, where a CPU does not look ahead by itself.
#define TOKENS_AHEAD 3
#if CAN_PREFETCH
#define PREFETCH_TOKEN(name, first, count) \
    UNROLL for (int i = 0; i < (count); i += 16) __builtin_prefetch(OF_TOKEN(name, token + TOKENS_AHEAD, (first) + i))
#else
#define PREFETCH_TOKEN(name, first, count)
#endif

INLINE void run_tile(long tile, RECURRENCE_PARAMS) {
    const long tiles = divide_index(sizes.rows + TILE_ROWS - 1, TILE_ROWS);
    const long index = divide_index(tile, tiles);
    if (index >= sizes.sequences * sizes.groups * sizes.heads) return;
    OPEN_HEAD(index);

    // A vector that would lie past the last row does the work of the first again.
    const long first_row = (tile - index * tiles) * TILE_ROWS;
    long row[TILE_VECTORS];
    int lanes[TILE_VECTORS];
    vfloat state[TILE_VECTORS][COLUMNS];
    vfloat exponents[TILE_VECTORS][FORM == STATE_SPACE && DECAY_BY_COLUMN ? COLUMNS : 1];
    FOR_TILE(v) {
        row[v] = first_row + v * VEC < sizes.rows ? first_row + v * VEC : first_row;
        lanes[v] = lanes_before(sizes.rows, row[v]);
        read_rows(state[v], states + row[v] * states_view.stride[1], states_view.stride[1], states_view.stride[0],
                  lanes[v]);
        if (FORM != STATE_SPACE) continue;
        __global const float* own = decays + row[v] * decays_view.stride[1];
        if (DECAY_BY_COLUMN) {
            read_rows(exponents[v], own, decays_view.stride[1], decays_view.stride[0], lanes[v]);
        } else {
            exponents[v][0] = load_f32(own, decays_view.stride[1], lanes[v]);
        }
    }

    // Each token finds what the next one recalls as it goes, so the state is read once for each.
    vfloat recalled[TILE_VECTORS][2];
    FOR_TILE(v) recalled[v][0] = recalled[v][1] = 0;
    if (RECALLS) FOR_EACH_COLUMN(i, sum) FOR_TILE(v) recalled[v][sum] += state[v][i] * RECALLED_BY(0, i);

    for (long token = 0; token < sizes.tokens; ++token) {
        const long next = SMALLER(token + 1, sizes.tokens - 1);
        PREFETCH_TOKEN(queries, 0, COLUMNS);
        PREFETCH_TOKEN(keys, 0, COLUMNS);
        PREFETCH_TOKEN(values, first_row, TILE_ROWS);
        if (FORM != STATE_SPACE) PREFETCH_TOKEN(decays, 0, DECAY_BY_COLUMN ? COLUMNS : 1);
        if (FORM == RWKV7) PREFETCH_TOKEN(as, 0, COLUMNS);
        if (FORM == RWKV7) PREFETCH_TOKEN(bs, 0, COLUMNS);

        vfloat rate[TILE_VECTORS], decay[TILE_VECTORS], written[TILE_VECTORS], memory[TILE_VECTORS];
        vfloat result[TILE_VECTORS][2];
        FOR_TILE(v) {
            rate[v] = HAS_RATE ? ROWS(rates, token, v) : 1;
            decay[v] = DECAY_BY_COLUMN       ? (vfloat)1
                       : FORM == STATE_SPACE ? exponential(rate[v] * exponents[v][0])
                                             : (vfloat)*OF_TOKEN(decays, token, 0);
            memory[v] = recalled[v][0] + recalled[v][1];
            written[v] = ROWS(values, token, v);
            if (FORM == DELTA) written[v] -= decay[v] * memory[v];
            written[v] *= rate[v];
            recalled[v][0] = recalled[v][1] = result[v][0] = result[v][1] = 0;
        }
        FOR_EACH_COLUMN(i, sum) FOR_TILE(v) {
            const vfloat before = state[v][i];
            const vfloat kept = !DECAY_BY_COLUMN      ? decay[v]
                                : FORM == STATE_SPACE ? exponential(rate[v] * exponents[v][i])
                                                      : (vfloat)COLUMN(decays, token, i);
            const vfloat added = written[v] * COLUMN(keys, token, i);
            vfloat after = before * kept + added;
            if (FORM == RWKV7) after += memory[v] * COLUMN(bs, token, i);
            state[v][i] = after;
            const vfloat seen = FORM == RWKV6 ? added * COLUMN(bonuses, token, i) + before : after;
            result[v][sum] += seen * COLUMN(queries, token, i);
            if (RECALLS) recalled[v][sum] += after * RECALLED_BY(next, i);
        }

        const long age = sizes.tokens - 1 - token;
        FOR_TILE(v)
        store_f32(scale * (result[v][0] + result[v][1]), results + token * result_stride + row[v], 1, lanes[v]);
        if (age >= sizes.snapshots) continue;
        FOR_TILE(v) {
            write_rows(state[v], snapshots + age * snapshot_stride + row[v] * SNAPSHOT_ROW_STRIDE, SNAPSHOT_ROW_STRIDE,
                       SNAPSHOT_COLUMN_STRIDE, lanes[v]);
        }
    }
}

__kernel void recurrence_rows(RECURRENCE_PARAMS, int tiles_per_item) {
    NO_UNROLL for (int i = 0; i < tiles_per_item; ++i) run_tile(get_global_id(0) * tiles_per_item + i, RECURRENCE_ARGS);
}
