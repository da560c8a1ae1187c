// Runs cpu/bf16_dot.cl on whole numbers from the host, which checks the sums.
#include "cpu/bf16_dot.cl"

__kernel void probe_pairs(__global const uint* weights, __global const uint* activations, __global int* sums) {
    vfloat sum = 0;
    for (int i = 0; i < 8; ++i) sum = add_pair_products(sum, activations[i], VLOAD(weights + i * VEC));
    VSTORE(to_vint(sum), sums);
}
