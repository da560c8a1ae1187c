// A matmul of one row or a few on a GPU. Neighbouring lanes read neighbouring words of the weights, and the sum along K
// is split among the slices of a work-group, so that enough reads are in flight to fill the memory bus.
//
// TILE           the file that does one step along K, in floats or in integers
// TILE_M         rows in the tile. TILE_V is 1
// LANES, SLICES  the work-group: columns, and parts of the sum
#include TILE

__kernel void fc_bf_tiled_split(MATMUL_PARAMS) {
    __local float parts[TILE_M][SLICES][LANES];
    const int lane = get_local_id(0);
    const int slice = get_local_id(1);
    const long column = get_global_id(0);
    const long row = GROUP_INDEX(1) * TILE_M;
    const long batch = get_global_id(2);

    const Columns columns[1] = {OPEN_COLUMNS(batch, column)};
    const Rows rows = open_rows(left, &left_view, &extent, batch, row, depth);
    float sums[TILE_M][1];
    FOR_TILE_ROWS(r) sums[r][0] = 0;
    for (uint k = slice * STEP_DEPTH; k < depth; k += SLICES * STEP_DEPTH) add_step(sums, &rows, columns, k, depth);

    FOR_TILE_ROWS(r) parts[r][slice][lane] = sums[r][0];
    barrier(CLK_LOCAL_MEM_FENCE);

    // Slice r finishes row r.
    if (slice < TILE_M && row + slice < extent.size[1] && column < extent.size[0]) {
        float total = 0;
        for (int part = 0; part < SLICES; ++part) total = KEEL_ACCUMULATE(0, total + parts[slice][part][lane]);
        SEEK_OUTPUT(batch, 2)
        WRITE_OUTPUT(total, row + slice, column);
    }
}
