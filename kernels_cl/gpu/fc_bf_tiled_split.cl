// A matmul of one row or a few on a GPU. A work-group makes LANES columns of each matrix. Its work-items lie across
// those columns, 16 bytes each, and then along K, so that a warp reads one stretch of the weights. Their sums are
// joined through local memory, in a fixed order.
//
// LANES, SLICES  the work-group: columns, and work-items for each
// STAGES         whether the work-group norms and quantises the row itself, which is then one row of up to MOST_DEPTH
// EARLY_BYTES    how much of each tile is asked for before that, so that the memory does not wait for it. Needs PTX
//
// The other parameters are those of the files below.
#include "gpu/matvec_output.cl"
#include "gpu/matvec_sums.cl"

#define ITEMS (LANES * SLICES)
#define WIDTH (LANES * RESULTS)
#define VECTORS (WIDTH / VEC)
#define PARTS (ITEMS / VECTORS)
#define LINE_BYTES 128

#if !STAGES
#define STAGING_PARAMS
#define STAGED_WORDS 0
#elif PLAIN_FLOATS
#include "common/source.cl"
#define STAGING_PARAMS , int source_depth NORM_PARAMS
#define STAGED_PITCH 1
#define STAGED_WORDS MOST_DEPTH
#else
#include "gpu/write_planes.cl"
#define STAGING_PARAMS , int source_depth NORM_PARAMS
// The padding puts the planes that a warp writes in different banks.
#define STAGED_PITCH (MOST_DEPTH / 8 + (INTEGER_SUMS ? 16 : 4))
#define STAGED_WORDS (STAGED_PITCH * (INTEGER_SUMS ? 5 : 8))
#endif

// Where K is the dense axis of a view, neighbouring work-items lie along it.
#ifdef RIGHT_TYPE
#define LIES_ALONG_DEPTH (right_layout.stride[1] == 1)
#else
#define LIES_ALONG_DEPTH false
#endif

WITH_SUB_GROUPS __kernel void fc_bf_tiled_split(MATMUL_PARAMS STAGING_PARAMS SPLIT_PARAMS IMAGE_PARAMS) {
    // The staged row is here first.
    __local float storage[LARGER(TILE_M * PARTS * WIDTH, STAGED_WORDS)] __attribute__((aligned(32)));
    __local float (*const parts)[PARTS * WIDTH] = (__local float (*)[PARTS * WIDTH]) storage;
    const uint lane = get_local_id(0);
    const uint slice = get_local_id(1);
    const uint item = slice * LANES + lane;
    const uint own_vector = LIES_ALONG_DEPTH ? item / PARTS : item % VECTORS;
    const uint part = LIES_ALONG_DEPTH ? item % PARTS : item / VECTORS;
    OPEN_GROUP(TILE_M, LANES)
    OPEN_IMAGE
    CHOOSE_EXPERT(batch, right, depth)
    // This early, since Intel's GPUs hold each view in registers up to its last use.
    SEEK_OUTPUT(batch, 2)
    Columns columns = OPEN_MATRIX(batch, first_column + own_vector * VEC % LANES, own_vector * VEC / LANES);

#ifdef LOCAL_TABLE
    // Constant memory serves only one address to a warp at a time.
    __local float table[sizeof code_table / sizeof(float)];
    for (uint i = item; i < sizeof code_table / sizeof(float); i += ITEMS) table[i] = code_table[i];
    columns.table = table;
    barrier(CLK_LOCAL_MEM_FENCE);
#endif

#ifdef EARLY_BYTES
    // Each of a tile's work-items asks for other cache lines.
    for (uint at = (part * (PACKED_COLUMNS / VEC) + columns.lane / VEC) * LINE_BYTES; at < EARLY_BYTES && depth != 0;
         at += PARTS * (PACKED_COLUMNS / VEC) * LINE_BYTES)
        __asm__ volatile("prefetch.global.L2 [%0];" ::"l"((ulong)(columns.codes + at)));
#endif

#if STAGES
    __local LEFT_T* const staged = (__local LEFT_T*)storage;
    TEAM_STORAGE(float);
    const long start = LEFT_START(batch) + first_row * left_view.stride[1];
    OPEN_SOURCE(source, (__global const STORED(INPUT_TYPE)*)left + start, left_view.stride[0], source_depth)
#if PLAIN_FLOATS
    for (int k = item * VEC; k < source_depth; k += ITEMS * VEC)
        IN_ROW(vfloat, staged, k) = read_source(&source, k, lanes_before(source_depth, k), false);
#else
    PLANES_STORAGE;
    NO_UNROLL for (uint k = 0; k < source_depth; k += TEAM_DEPTH)
        write_planes(TALLY & source, source_depth, k, staged, STAGED_PITCH, exchanged);
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
    const Rows rows = {staged, 0, STAGED_PITCH, 1};
#else
    const Rows rows = OPEN_ROWS(batch, first_row);
#endif

    vfloat sums[TILE_M];
    FOR_TILE_ROWS(r) sums[r] = 0;
    add_part(TALLY IMAGE sums, &rows, columns, OWN_SPLIT * PARTS + part, SPLIT_COUNT * PARTS, depth);
    if (STAGES) barrier(CLK_LOCAL_MEM_FENCE);

    FOR_TILE_ROWS(r) * (__local vfloat*)(parts[r] + part * WIDTH + own_vector * VEC) = sums[r];
    barrier(CLK_LOCAL_MEM_FENCE);
#if VEC > 1
    // Each work-item adds VEC parts of one column, which leaves ITEMS / WIDTH parts.
    FOR_TILE_ROWS(r) {
        float sum = parts[r][item];
        UNROLL for (int i = 1; i < VEC; ++i) sum = ACCUMULATE_ONE(sum, parts[r][item + i * ITEMS]);
        parts[r][item] = sum;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#endif

    // Slice r finishes row r.
    if (slice < rows.count && first_column + lane < extent.size[0]) {
        float totals[RESULTS];
#define JOIN_PARTS(m) \
    totals[m] = 0;    \
    for (int at = m * LANES; at < ITEMS; at += WIDTH) totals[m] = ACCUMULATE_ONE(totals[m], parts[slice][at + lane])
        WRITTEN_OUT(RESULTS, JOIN_PARTS)
        FINISH(totals, batch, first_row + slice, first_column + lane)
    }
}
