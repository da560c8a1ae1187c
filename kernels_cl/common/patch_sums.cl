// The sum of each patch's codes less their zero point, as [groups, pixels]. The filters' zero points multiply it.
#include "common/codes.cl"
#include "common/spans.cl"

__kernel void patch_sums(SPAN_PARAMS, IMAGE_PARAMS, long pixel_count, __global uint* restrict sums) {
    OPEN_SPAN(pixel_count);
    for (long pixel = first; pixel < end; ++pixel) {
        const long start = PATCH_START(pixel) + row * patch.group_quads;
        uint sum = 0;
        for (uint quad = 0; quad < patch.quads; quad += patch.run) {
            __global const uint* run = image + start + place_of(&patch, quad);
            for (int i = 0; i < patch.run; ++i) {
                const uint pairs = (run[i] & 0x00FF00FFu) + (run[i] >> 8 & 0x00FF00FFu);
                sum += (pairs & 0xFFFFu) + (pairs >> 16);
            }
        }
        sums[row * pixel_count + pixel] = sum - 4 * (uint)patch.quads * IMAGE_ZERO;
    }
}
