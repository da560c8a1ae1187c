// Indices that come from data.
#include "include/vector.cl"

// A negative index counts from the end. One outside the axis gives -1, and leaves the step's number in `fault`.
INLINE long checked_index(long index, long size, volatile __global int* fault, int step) {
    if (index >= -size && index < size) return index < 0 ? index + size : index;
    atomic_min(fault, step);
    return -1;
}
