// Philox 4x32-10. Each block of four words follows from its number alone. A span is whole blocks, and VEC is 1.
#include "common/spans.cl"

INLINE uint4 philox(ulong key, ulong block, ulong stream) {
    uint4 words = (uint4)((uint)block, (uint)(block >> 32), (uint)stream, (uint)(stream >> 32));
    uint2 keys = (uint2)((uint)key, (uint)(key >> 32));
    UNROLL for (int turn = 0; turn < 10; ++turn) {
        const ulong first = (ulong)words.x * 0xD2511F53u, second = (ulong)words.z * 0xCD9E8D57u;
        words = (uint4)((uint)(second >> 32) ^ words.y ^ keys.x, (uint)second, (uint)(first >> 32) ^ words.w ^ keys.y,
                        (uint)first);
        keys += (uint2)(0x9E3779B9u, 0xBB67AE85u);
    }
    return words;
}

__kernel void random_bits(SPAN_PARAMS, __global const ulong* start, View start_view, long stream, __global uint* output,
                          View output_view, long count) {
    OPEN_SPAN(count);
    const ulong key = start[start_view.offset], first_block = start[start_view.offset + start_view.stride[0]];
    const long stride = output_view.stride[0];
    for (long at = first; at < end; at += 4) {
        const uint4 words = philox(key, first_block + at / 4, stream);
        __global uint* block = output + output_view.offset + at * stride;
        block[0] = words.x;
        if (at + 1 < end) block[stride] = words.y;
        if (at + 2 < end) block[2 * stride] = words.z;
        if (at + 3 < end) block[3 * stride] = words.w;
    }
}
