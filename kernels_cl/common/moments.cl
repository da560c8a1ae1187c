// The mean and the inverse deviation of a row, for the norms. Sums are f32 whatever the contract, and the variance is
// taken about the mean, since the difference of two large sums would cancel.
//
// INPUT_TYPE           the element type of the row
// SUBTRACT_MEAN        false for an RMS norm
// EPSILON_INSIDE_ROOT  sqrt(variance + epsilon), not sqrt(variance) + epsilon
#include "common/storage.cl"
#include "common/sub_groups.cl"

// A GPU splits a vload into a load for each lane, since it cannot know the address to be aligned.
#ifdef ALIGNED_VECTORS
#define LOAD_FLOATS(type, pointer, stride, count)                                                         \
    (sizeof *(pointer) == 4 && (stride) == 1 && (count) == VEC && (size_t)(pointer) % sizeof(vfloat) == 0 \
         ? *(__global const vfloat*)(pointer)                                                             \
         : LOAD(type)(pointer, stride, count))
#else
#define LOAD_FLOATS(type, pointer, stride, count) LOAD(type)(pointer, stride, count)
#endif

// A CPU first takes whole dense vectors, four at a time, which need no guards and do not wait for one another.
#if TEAM == 1 && VEC > 1 && !defined(FOR_GPU)
#define FOR_GUARDED_VECTORS(at, run, TERM, x, stride, length, mean)                       \
    const long end = SMALLER(length, run + RUN_LENGTH);                                   \
    long at = run;                                                                        \
    NO_UNROLL for (; (stride) == 1 && at + 4 * VEC <= end; at += 4 * VEC) {               \
        vfloat four = 0;                                                                  \
        UNROLL for (int i = 0; i < 4; ++i) {                                              \
            const vfloat centred = LOAD(INPUT_TYPE)((x) + at + i * VEC, 1, VEC) - (mean); \
            four += TERM;                                                                 \
        }                                                                                 \
        run_sums += four;                                                                 \
    }                                                                                     \
    NO_UNROLL for (; at < end; at += VEC)
#else
#define FOR_GUARDED_VECTORS(at, run, TERM, x, stride, length, mean) FOR_EACH_VECTOR(at, run, length)
#endif

// `result` becomes the mean over the row of TERM, an expression of `centred`.
#define MEAN_OF(TERM, result, x, stride, length, mean)                                                         \
    {                                                                                                          \
        vfloat sums = 0;                                                                                       \
        FOR_EACH_RUN(run, length) {                                                                            \
            vfloat run_sums = 0;                                                                               \
            FOR_GUARDED_VECTORS(at, run, TERM, x, stride, length, mean) {                                      \
                const int count = lanes_before(length, at);                                                    \
                const vfloat centred =                                                                         \
                    first_lanes(LOAD_FLOATS(INPUT_TYPE, (x) + at * (stride), stride, count) - mean, count, 0); \
                run_sums += TERM;                                                                              \
            }                                                                                                  \
            sums += run_sums;                                                                                  \
        }                                                                                                      \
        float sum = FOLD_LANES(PLUS, sums);                                                                    \
        TEAM_REDUCE(PLUS, sum);                                                                                \
        result = sum / (length);                                                                               \
    }

#if SUBTRACT_MEAN
// Taken about the first element, the mean of equal values is exact, and their norm is 0 under any epsilon.
#define FIND_MEAN(x, stride, length, mean)           \
    mean = FIRST_LANE(LOAD(INPUT_TYPE)(x, 0, 1));    \
    float shift;                                     \
    MEAN_OF(centred, shift, x, stride, length, mean) \
    mean += shift;
#else
#define FIND_MEAN(x, stride, length, mean) mean = 0;
#endif

// The whole team must call this. It reads `epsilon`.
#define FIND_MOMENTS(x, stride, length, mean, inverse)                                                \
    {                                                                                                 \
        FIND_MEAN(x, stride, length, mean)                                                            \
        float variance;                                                                               \
        MEAN_OF(centred * centred, variance, x, stride, length, mean)                                 \
        inverse = 1.0f / (EPSILON_INSIDE_ROOT ? sqrt(variance + epsilon) : sqrt(variance) + epsilon); \
    }
