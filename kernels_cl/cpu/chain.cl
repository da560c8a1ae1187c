// Many small launches as one, on a CPU, where a launch costs more than a decoder's step. There is a work-item for each
// core. Each link of the table is a launch, whose items they draw from a counter.
//
// DECLARE_PARTS, CALL_PART  the templates, which are compiled as functions and linked to this
//
// A link names its buffers by their addresses, since PoCL takes a microsecond for each buffer that a launch is given.
// A work-item waits only for items that another has begun, so nothing depends on how many run at once.
// Its barriers and its pause are clang's, since only PoCL gets this.
DECLARE_PARTS

#define DRAWS_PER_CORE 4

typedef struct {
    int part;
    int items;
    int words;  // up to the next link
    int drawn;
    int done;
    int taken[2];  // from the front, and from the back
    int padding[9];
    long arguments[];
} Link;

__kernel void chain(__global long* table, int links) {
    for (; links > 0; --links, table += ((__global Link*)table)->words) {
        __global Link* link = (__global Link*)table;
        // Each draw moves a cache line between cores, which takes as long as a small item.
        const int batch = (link->items - 1) / (DRAWS_PER_CORE * get_global_size(0)) + 1;
        const int draws = (link->items - 1) / batch + 1;
        while (atomic_inc(&link->drawn) < draws) {
            // Half the cores work from the last item back. A core then meets the same part of an image in each link,
            // and finds it in its own cache.
            const int side = get_global_id(0) % 2;
            const int count = atomic_inc(&link->taken[side]);
            const int first = (side == 0 ? count : draws - 1 - count) * batch;
            for (int item = first; item < first + batch && item < link->items; ++item) {
                CALL_PART(link->part, item, link->arguments)
            }
            __sync_synchronize();
            atomic_inc(&link->done);
        }
        while (*(volatile __global int*)&link->done < draws) {
#ifdef __x86_64__
            __builtin_ia32_pause();
#endif
        }
        __sync_synchronize();
    }
}
