// A fused chain of element-wise nodes. With an expression of one operand, it is the strided copy.
//
// The parameters are those of common/output.cl.
#include "common/output.cl"
#include "common/spans.cl"

__kernel void elementwise(SPAN_PARAMS, OUTPUT_PARAMS) {
    FOR_EACH_SPAN(extent.size[0]) {
        SEEK_OUTPUT(row, 1)
        long at = first;
        if (VEC > 1 && OUTPUT_IS_DENSE) {
            NO_UNROLL for (; at + VEC <= end; at += VEC) WRITE_DENSE((vfloat)0, 0, at);
        }
        for (; at < end; at += VEC) WRITE_OUTPUT((vfloat)0, 0, at);
    }
}
