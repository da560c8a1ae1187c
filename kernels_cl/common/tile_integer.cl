// One step of a register tile in integers: an exact sum over one block, which is then scaled into the float total.
//
// TILE_M, TILE_V  rows, and vectors of columns, in the tile. `depth` is the padded depth
#include "common/dot.cl"
#include "common/record_tiles.cl"
#include "common/scaling.cl"

// On a CPU a step is a whole group of weights, whose scales are then decoded once. GPUs split the sum more finely.
// Where the codes of a block share their words with the next, a step takes 32, so that each shift is a constant.
#define STEPS_OF_32 (GGML_BLOCKS && CODE_BITS % 4 != 0 && BLOCK <= 32)
// A grid is looked up once for both quads of a word, and for both passes over a refined block.
#define HOLDS_POINTS (STEPS_OF_32 && VEC > 4 && PACKED(point_length) > 0)
// Where factors share their words, a CPU's step is their whole block of 256, for the same reason.
#define STEPS_OF_256 (VEC > 1 && FACTOR_BITS % 8 != 0 && !PACKED(has_factors_in_steps))
#define STEP_DEPTH (STEPS_OF_256 ? 256 : STEPS_OF_32 ? 32 : VEC > 1 && WEIGHT_GROUP > 0 ? WEIGHT_GROUP : BLOCK)
#define PART_DEPTH SMALLER(BLOCK, DOT_DEPTH(NUMBER_BITS))

// A tile decodes its weights as it goes, or has the words of a grid's points.
#if HOLDS_POINTS
typedef vuint (*TileWeights)[TILE_V];
#define QUAD_AT(weights, v, k, q) table_numbers((weights)[((k) / 4 + (q)) / 2][v], ((k) / 4 + (q)) % 2)
#define PREFETCH_QUAD(weights, v, k)
#else
typedef const Columns* TileWeights;
#define QUAD_AT(weights, v, k, q) to_quad(decode_quad((weights)[v], k, q))
#define PREFETCH_QUAD(weights, v, k) prefetch_columns((weights)[v], k, 4)
#endif

// Where every block is refined, its remainders are more rows of the tile, so that the weights are decoded once.
#if defined(REFINES_ALL) && defined(STREAMS_TILES)
#define PLANES_AT_ONCE PLANES
#else
#define PLANES_AT_ONCE 1
#endif
#define CODE_ROWS (PLANES_AT_ONCE * TILE_M)
#define FOR_CODE_ROWS(r) UNROLL for (int r = 0; r < CODE_ROWS; ++r)

INLINE void add_part(vint raw[CODE_ROWS][TILE_V], Rows codes, long plane, TileWeights weights, uint k) {
    vint partial[CODE_ROWS][TILE_V];
    FOR_CODE_ROWS(r) FOR_TILE_VECTORS(v) partial[r][v] = 0;
    UNROLL for (uint q = 0; q < PART_DEPTH / 4; ++q) {
        FOR_EACH_LINE(v) PREFETCH_QUAD(weights, v, k / PART_DEPTH * PART_DEPTH + 4 * q);
        Quad quad[TILE_V];
        FOR_TILE_VECTORS(v) quad[v] = QUAD_AT(weights, v, k, q);
        FOR_CODE_ROWS(r) {
            const Activations x =
                LOAD_ACTIVATIONS(codes + r / TILE_M * plane + r % TILE_M * RECORD_WORDS + q * WORDS_PER_QUAD);
            FOR_TILE_VECTORS(v) partial[r][v] = dot_add(partial[r][v], quad[v], x);
        }
    }
    FOR_CODE_ROWS(r) FOR_TILE_VECTORS(v) raw[r][v] += dot_finish(partial[r][v]);
}

INLINE void add_codes(vint raw[CODE_ROWS][TILE_V], Rows records, long plane, TileWeights weights, uint k, uint depth) {
    if (BLOCK <= 32) {
        UNROLL for (uint done = 0; done < SMALLER(BLOCK, 32); done += PART_DEPTH)
            add_part(raw, records + done / 4 * WORDS_PER_QUAD, plane, weights, k + done);
    } else {
        uint done = 0;
        do {
            add_part(raw, records + done / 4 * WORDS_PER_QUAD, plane, weights, k + done);
            done += PART_DEPTH;
        } while (done < BLOCK && k + done < depth);
    }
}

INLINE void add_one_block(TALLY_PARAM vfloat sums[TILE_M][TILE_V], Rows records, TileWeights weights,
                          const Group groups[TILE_V], uint k, uint depth, long plane) {
    vint raw[CODE_ROWS][TILE_V];
    FOR_CODE_ROWS(r) FOR_TILE_VECTORS(v) raw[r][v] = 0;
    add_codes(raw, records, plane, weights, k, depth);
#if PLANES_AT_ONCE > 1
    FOR_TILE(r, v) raw[r][v] = (raw[r][v] << HIGH_SHIFT(records[r * RECORD_WORDS + CODE_WORDS])) + raw[TILE_M + r][v];
#elif HAS_REMAINDERS
    if (RARELY(has_refined_row(records))) {
        uint signs = 0;
        FOR_TILE_ROWS(r) signs |= records[r * RECORD_WORDS + CODE_WORDS];
        FOR_TILE(r, v) raw[r][v] <<= HIGH_SHIFT(records[r * RECORD_WORDS + CODE_WORDS]);
        // No scale is -0, so this is k. A compiler that knew it would spill the first pass's weights to use them again.
        const uint same_k = k + (signs == SIGN_BIT ? 32 : 0);
        add_codes(raw, records + plane, 0, weights, same_k, depth);
    }
#endif

    FOR_TILE(r, v) {
        const Rows record = records + r * RECORD_WORDS;
        sums[r][v] = add_block(TALLY sums[r][v], raw[r][v], groups[v], RECORD_SUM(record), RECORD_SCALE(record));
    }
}

// The 32 depths from `k`, with the groups of their blocks.
INLINE void add_32(TALLY_PARAM vfloat sums[TILE_M][TILE_V], Rows records, const Columns columns[TILE_V],
                   Group groups[][TILE_V], uint k, uint depth) {
#if HOLDS_POINTS
    FOR_EACH_LINE(v) prefetch_columns(columns[v], k, 32);
    vuint words[4][TILE_V];
    FOR_TILE_VECTORS(v) UNROLL for (uint i = 0; i < 4; ++i) words[i][v] = grid_word(columns[v], k + 8 * i);
#define WEIGHTS_AND_DEPTH(done) words, groups[(done) / BLOCK], done
#else
#define WEIGHTS_AND_DEPTH(done) columns, groups[(done) / BLOCK], k + (done)
#endif
    UNROLL for (uint done = 0; done < 32; done += BLOCK) add_one_block(
        TALLY sums, records + done / BLOCK * BLOCK_WORDS, WEIGHTS_AND_DEPTH(done), depth, plane_words(depth));
}

INLINE void add_step(TALLY_PARAM vfloat sums[TILE_M][TILE_V], const Rows* rows, const Columns columns[TILE_V], uint k,
                     uint depth) {
    Rows records = *rows + (long)(k / BLOCK) * BLOCK_WORDS;
#if STEPS_OF_32 || STEPS_OF_256
    k = k / STEP_DEPTH * STEP_DEPTH;
    Group groups[STEP_DEPTH / BLOCK][TILE_V];
#if STEPS_OF_256
    FOR_TILE_VECTORS(v) {
        // A compiler would convert these again for each group.
        const vfloat scale = halves_at(columns[v].scales, k), offset = block_offset_at(columns[v], k);
        UNROLL for (uint done = 0; done < 256; done += BLOCK) {
            groups[done / BLOCK][v].scale = scale * factor_at(columns[v], k + done, 0);
            if (WEIGHT_OFFSETS) groups[done / BLOCK][v].offset = offset * factor_at(columns[v], k + done, 1);
        }
    }
#else
    FOR_TILE_VECTORS(v)
    UNROLL for (uint done = 0; done < 32; done += BLOCK) groups[done / BLOCK][v] = GROUP_AT(columns[v], k + done);
#endif
    NO_UNROLL for (uint step = 0; step < STEP_DEPTH / 32; ++step)
        add_32(TALLY sums, records + step * (32 / BLOCK * BLOCK_WORDS), columns, groups + step * (32 / BLOCK),
               k + step * 32, depth);
#else
    Group groups[TILE_V];
    FOR_TILE_VECTORS(v) groups[v] = GROUP_AT(columns[v], k);
    const uint end = SMALLER(k + STEP_DEPTH, depth);
    NO_UNROLL do {
        add_one_block(TALLY sums, records, columns, groups, k, depth, plane_words(depth));
        records += BLOCK_WORDS;
        k += BLOCK;
    }
    while (STEP_DEPTH > BLOCK && k < end);
#endif
}
