// Attention of many queries on a CPU. The lanes of a vector are queries, so the softmax never sums across lanes, and
// both products broadcast K or V from its rows. One work-item for each core draws blocks of queries from a counter.
//
// TILE_M      rows of K, or columns of V, in the register tile: 3, 6 or 8
// ITEM_TILES  tiles of queries in a block, which share each tile of K and V once it is in private memory
//
// The other parameters are those of common/tile_summaries.cl.
#include "common/tile_summaries.cl"
#include "cpu/tickets.cl"
#include "cpu/transpose.cl"

#define TILE_V (TILE_QUERIES / VEC)
#define KEY_PITCH (HEAD_VECTORS * VEC)
#define VALUE_PITCH (VALUE_VECTORS * VEC)
#define ROUND_UP(x, step) (((x) + (step) - 1) / (step) * (step))
#define UNROLLED_STEPS 4

// The last tile of queries may not need all its vectors. It then takes them one by one, in narrow register tiles.
#define NARROW_M 8
#define FOR_LIVE_VECTORS(v, queries) NO_UNROLL for (int v = 0; v < (queries)->vectors; ++v)
#define OPEN_TILE(tile) \
    FREE_REGISTERS;     \
    vfloat tile[NARROW_M][TILE_V]
#define FOR_PART(i, most, count) UNROLL for (int i = 0; i < (most); ++i) if (i < (count))
// What the inner loop goes through stays in registers, so it must be the shorter side.
#if TILE_M > TILE_V
#define FOR_TILE(r, v, part) FOR_PART(r, NARROW_M, (part).rows) FOR_PART(v, TILE_V, (part).vectors)
#else
#define FOR_TILE(r, v, part) FOR_PART(v, TILE_V, (part).vectors) FOR_PART(r, NARROW_M, (part).rows)
#endif

// PoCL's `all` and `any` branch on each lane.
#define BOTH(a, b) ((a) & (b))
INLINE bool all_lanes(vint holds) {
    return FOLD_LANES(BOTH, holds) != 0;
}

// A register tile's size, which must be constant, and the first of its vectors of queries.
typedef struct {
    int rows;
    int vectors;
    int first;
} Part;

// A number for each query of a tile.
typedef union {
    vfloat vectors[TILE_V];
    float lanes[TILE_QUERIES];
} ByQuery;

typedef struct {
    ByQuery q[KEY_PITCH];
    ByQuery sums[VALUE_PITCH];
    ByQuery maximum;
    ByQuery weight;
    ByQuery size;  // the sum of a query's magnitudes
    int vectors;   // those that hold a query
} QueryTile;

// tile[r] = sum over i of scalars[r * row_step + i * step] * by_query[i]
INLINE void sum_products(TALLY_PARAM vfloat tile[NARROW_M][TILE_V], Part part, const float* scalars, int row_step,
                         int step, const ByQuery* by_query, int length) {
    FOR_TILE(r, v, part) tile[r][v] = 0;
    _Pragma("unroll 4") for (int i = 0; i < length; ++i, scalars += step) {
        FOR_TILE(r, v, part) ADD_PRODUCT(tile[r][v], scalars[r * row_step], by_query[i].vectors[part.first + v]);
    }
}

INLINE void score_part(TALLY_PARAM ByQuery* scores, Part part, const ByQuery* q, const float* keys, int count,
                       float scale) {
    NO_UNROLL for (int key = 0; key < count; key += part.rows) {
        OPEN_TILE(tile);
        sum_products(TALLY tile, part, keys + key * KEY_PITCH, KEY_PITCH, 1, q, HEAD_SIZE);
        FOR_TILE(r, v, part) scores[key + r].vectors[part.first + v] = tile[r][v] * scale;
    }
}

INLINE void find_scores(TALLY_PARAM ByQuery* scores, const QueryTile* queries, const float* keys, int count,
                        float scale) {
    if (queries->vectors == TILE_V) {
        score_part(TALLY scores, (Part){TILE_M, TILE_V, 0}, queries->q, keys, count, scale);
    } else {
        FOR_LIVE_VECTORS(v, queries) score_part(TALLY scores, (Part){NARROW_M, 1, v}, queries->q, keys, count, scale);
    }
}

// Turns scores into weights, and gives the factor that brings the earlier sums to the new maximum.
// Weights of 0 fill the last unrolled steps: with a loop for the remainder, the compiler spills the register tile.
INLINE ByQuery weigh(TALLY_PARAM ByQuery* scores, QueryTile* queries, int count) {
    ByQuery correction;
    FOR_LIVE_VECTORS(v, queries) {
        NO_UNROLL for (int key = count; key % UNROLLED_STEPS != 0; ++key) scores[key].vectors[v] = -INFINITY;
        vfloat maximum = queries->maximum.vectors[v];
        NO_UNROLL for (int key = 0; key < count; key += UNROLLED_STEPS) {
            UNROLL for (int i = 0; i < UNROLLED_STEPS; ++i) maximum = LARGER(scores[key + i].vectors[v], maximum);
        }
        vfloat total = 0;
        NO_UNROLL for (int key = 0; key < count; key += UNROLLED_STEPS)
            UNROLL for (int i = 0; i < UNROLLED_STEPS; ++i) {
            const vfloat weight = weight_of(scores[key + i].vectors[v], maximum);
            total += weight;
            scores[key + i].vectors[v] = KEEL_SOURCE(0, weight);
        }
        correction.vectors[v] = weight_of(queries->maximum.vectors[v], maximum);
        queries->weight.vectors[v] = queries->weight.vectors[v] * correction.vectors[v] + total;
        queries->maximum.vectors[v] = maximum;
    }
    return correction;
}

INLINE void add_columns(TALLY_PARAM ByQuery* sums, Part part, int first, int end, const ByQuery* correction,
                        const ByQuery* weights, const float* values, int count) {
    NO_UNROLL for (int at = first; at < end; at += part.rows) {
        OPEN_TILE(tile);
        sum_products(TALLY tile, part, values + at, 1, VALUE_PITCH, weights, ROUND_UP((uint)count, UNROLLED_STEPS));
        FOR_TILE(r, v, part) {
            vfloat* sum = sums[at + r].vectors + part.first + v;
            *sum = KEEL_ACCUMULATE(0, tile[r][v], *sum * correction->vectors[part.first + v]);
        }
    }
}

// Narrow tiles also take the columns that whole ones leave.
INLINE void add_values(TALLY_PARAM QueryTile* queries, const ByQuery* correction, const ByQuery* weights,
                       const float* values, int count) {
    const int step = TILE_M % 3 == 0 ? 3 * NARROW_M : NARROW_M;
    const int whole = queries->vectors == TILE_V ? VALUE_SIZE / step * step : 0;
    add_columns(TALLY queries->sums, (Part){TILE_M, TILE_V, 0}, 0, whole, correction, weights, values, count);
    FOR_LIVE_VECTORS(v, queries)
    add_columns(TALLY queries->sums, (Part){NARROW_M, 1, v}, whole, VALUE_SIZE, correction, weights, values, count);
}

// In the place of add_values where a value is not finite: 0 times infinity is NaN, so each weight is tested.
INLINE void add_any_values(TALLY_PARAM QueryTile* queries, const ByQuery* correction, const ByQuery* weights,
                           const float* values, int count) {
    NO_UNROLL for (int at = 0; at < VALUE_SIZE; ++at) FOR_LIVE_VECTORS(v, queries) {
        vfloat sum = 0;
        NO_UNROLL for (int key = 0; key < count; ++key)
            ADD_WEIGHTED(sum, weights[key].vectors[v], values[key * VALUE_PITCH + at]);
        queries->sums[at].vectors[v] = KEEL_ACCUMULATE(0, sum, queries->sums[at].vectors[v] * correction->vectors[v]);
    }
}

// Keys under a finite mask have weights until an unmasked one comes, and their sums need not be finite.
INLINE void drop_outweighed_sums(QueryTile* queries, const ByQuery* correction) {
    FOR_LIVE_VECTORS(v, queries) {
        const vint is_dropped = correction->vectors[v] == 0.0f;
        if (all_lanes(~is_dropped)) continue;
        NO_UNROLL for (int at = 0; at < VALUE_SIZE; ++at) queries->sums[at].vectors[v] =
            is_dropped ? (vfloat)0 : queries->sums[at].vectors[v];
    }
}

// Queries, masks and outputs come and go as rows. This is the place of the vector at `at` of a query's row, until
// `transpose_rows` turns the rows into numbers by query, or after it has turned them back.
#define ROW_VECTOR(numbers, lane, at) (numbers)[(at) + (lane) % VEC].vectors[(lane) / VEC]

// Three inlined copies would take a tenth of the time that the kernel takes to compile.
static __attribute__((noinline)) void transpose_rows(ByQuery* numbers, int length, const QueryTile* queries) {
    NO_UNROLL for (int at = 0; at < length; at += VEC) {
        FOR_LIVE_VECTORS(v, queries) transpose_square(numbers[at].vectors + v, TILE_V);
    }
}

__kernel void attention_tiled(ATTENTION_PARAMS SUMMARY_PARAMS, TICKET_PARAMS) {
    const int all_heads = extent.size[3] * extent.size[2];
    const long last_query = extent.size[1] - 1;
    QueryTile tiles[ITEM_TILES];
    ByQuery scores[TILE_KEYS];
    ByQuery masks[TILE_KEYS];
    vfloat key_tile[TILE_KEYS][HEAD_VECTORS];
    vfloat value_tile[TILE_KEYS][VALUE_VECTORS];

    for (int ticket = DRAW_TICKET; ticket < tickets; ticket = DRAW_TICKET) {
        // Under a causal mask the last blocks have the most work, so they go first.
        const int blocks = tickets / all_heads;
        const long first_tile = (long)(blocks - 1 - ticket % blocks) * ITEM_TILES;
        const int tile_count = SMALLER(ITEM_TILES, QUERY_TILES - first_tile);
        const long batch = ticket / blocks / extent.size[2];
        const int head = ticket / blocks % extent.size[2];
        const int kv_head = head / geometry.group;
        const float slope = SLOPE_OF(head);
        SEEK_HEAD(batch, head)

        NO_UNROLL for (int t = 0; t < tile_count; ++t) {
            QueryTile* tile = tiles + t;
            tile->vectors = SMALLER(TILE_V, (last_query - (first_tile + t) * TILE_QUERIES) / VEC + 1);
            NO_UNROLL for (int lane = 0; lane < tile->vectors * VEC; ++lane) {
                const long query = SMALLER((first_tile + t) * TILE_QUERIES + lane, last_query);
                OPEN_QUERY(batch, head, query);
                NO_UNROLL for (int at = 0; at < HEAD_SIZE; at += VEC) ROW_VECTOR(tile->q, lane, at) = READ_QUERY(at);
                tile->maximum.lanes[lane] = SINK_AT(batch, head, query);
            }
            transpose_rows(tile->q, HEAD_SIZE, tile);
            FOR_LIVE_VECTORS(v, tile) {
                vfloat size = 0;
                NO_UNROLL for (int at = 0; HAS_MASK && at < HEAD_SIZE; ++at) size += magnitude(tile->q[at].vectors[v]);
                tile->size.vectors[v] = size;
                tile->weight.vectors[v] = weight_of(tile->maximum.vectors[v], tile->maximum.vectors[v]);
                NO_UNROLL for (int at = 0; at < VALUE_PITCH; ++at) tile->sums[at].vectors[v] = 0;
            }
        }

        const long end_key = SMALLER(geometry.keys, geometry.past + (first_tile + tile_count) * TILE_QUERIES);
        for (long first_key = 0; first_key < end_key; first_key += TILE_KEYS) {
            const int staged = SMALLER(TILE_KEYS, geometry.keys - first_key);
            bool is_staged = false;
            vint is_finite = -1;
            NO_UNROLL for (int t = 0; t < tile_count; ++t) {
                QueryTile* tile = tiles + t;
                const long first_query = (first_tile + t) * TILE_QUERIES;
                // Lane i sees the keys of this tile up to `seen` + i.
                const long seen = geometry.past + first_query - first_key;
                const int count = SMALLER(staged, seen + TILE_QUERIES);
                const float summary = MASK_SUMMARY(batch, head, first_tile + t, first_key / TILE_KEYS);
                const float largest_key = KEY_SUMMARY(batch, kv_head, first_key / TILE_KEYS);
                vint is_idle = -1;
                FOR_LIVE_VECTORS(v, tile)
                is_idle &= weighs_nothing(summary, slope, tile->size.vectors[v], largest_key, scale, soft_cap,
                                          tile->maximum.vectors[v]);
                if (count <= 0 || all_lanes(is_idle)) continue;

                // Rows past the end repeat the last one.
                const int padded = LARGER(ROUND_UP(staged, TILE_M), ROUND_UP(staged, NARROW_M));
                NO_UNROLL for (int i = 0; !is_staged && i < padded; ++i) {
                    const long key = first_key + SMALLER(i, staged - 1);
                    __global const STORED(KEY_TYPE)* key_row = KEY_ROW(batch, kv_head, key);
                    __global const STORED(VALUE_TYPE)* value_row = VALUE_ROW(batch, kv_head, key);
                    PREFETCH_ROW(key_row + TILE_KEYS * geometry.key.row, HEAD_SIZE);
                    PREFETCH_ROW(value_row + TILE_KEYS * geometry.value.row, VALUE_SIZE);
                    for (int j = 0; j < HEAD_VECTORS; ++j) key_tile[i][j] = READ_KEY(key_row, j * VEC);
                    for (int j = 0; j < VALUE_VECTORS; ++j) {
                        value_tile[i][j] = READ_VALUE(value_row, j * VEC);
                        is_finite &= magnitude(value_tile[i][j]) < INFINITY;
                    }
                }
                is_staged = true;

                find_scores(TALLY scores, tile, (const float*)key_tile, count, soft_cap == 0 ? scale : 1);
                const bool has_mask = summary != ALL_ZERO;
                if (has_mask) {
                    NO_UNROLL for (int lane = 0; lane < tile->vectors * VEC; ++lane) {
                        const long query = SMALLER(first_query + lane, last_query);
                        NO_UNROLL for (int key = 0; key < count; key += VEC)
                            READ_MASK(ROW_VECTOR(masks, lane, key), query, first_key + key);
                    }
                    transpose_rows(masks, count, tile);
                }
                if (has_mask || soft_cap != 0 || seen < count - 1) {
                    NO_UNROLL for (int key = 0; key < count; ++key) FOR_LIVE_VECTORS(v, tile) {
                        vfloat score = scores[key].vectors[v];
                        if (soft_cap != 0) score = capped_score(score, scale, soft_cap);
                        if (has_mask) score = masked_score(score, masks[key].vectors[v], slope);
                        const int first_seeing = LARGER(key - seen, 0);
                        scores[key].vectors[v] = LANE_INDICES + v * VEC < first_seeing ? (vfloat)(-INFINITY) : score;
                    }
                }
                const ByQuery correction = weigh(TALLY scores, tile, count);
                if (first_key != 0) drop_outweighed_sums(tile, &correction);
                if (all_lanes(is_finite)) {
                    add_values(TALLY tile, &correction, scores, (const float*)value_tile, count);
                } else {
                    add_any_values(TALLY tile, &correction, scores, (const float*)value_tile, count);
                }
            }
        }

        NO_UNROLL for (int t = 0; t < tile_count; ++t) transpose_rows(tiles[t].sums, VALUE_SIZE, tiles + t);
        for (long query = first_tile * TILE_QUERIES;
             query <= SMALLER((first_tile + tile_count) * TILE_QUERIES - 1, last_query); ++query) {
            const QueryTile* tile = tiles + (query / TILE_QUERIES - first_tile);
            const int lane = query % TILE_QUERIES;
            const vfloat inverse = inverse_of(tile->weight.lanes[lane]);
            NO_UNROLL for (int at = 0; at < VALUE_SIZE; at += VEC)
                WRITE_VALUE(ROW_VECTOR(tile->sums, lane, at) * inverse, query, at);
        }
    }
}
