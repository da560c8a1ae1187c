// The sum and the maximum of a float over a team, a sub-group at a time. The work-group is the team, along axis 0.
//
// SUB_GROUPS_PTX      shfl.sync, over warps of 32
// SUB_GROUPS_BUILTIN  the reductions of cl_khr_subgroups or cl_intel_subgroups, at whatever width the compiler takes
// SUB_GROUPS_TWIN     the same lanes as a warp, through local memory
//
// With none of these, the team joins through local memory alone.
#include "common/team.cl"

#if defined(SUB_GROUPS_BUILTIN)

#ifdef cl_khr_subgroups
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#elif !defined(cl_intel_subgroups)
// Some drivers declare these only from OpenCL C 2.0 on.
uint __attribute__((overloadable)) get_sub_group_id(void);
uint __attribute__((overloadable)) get_num_sub_groups(void);
uint __attribute__((overloadable)) get_sub_group_local_id(void);
float __attribute__((overloadable, convergent)) sub_group_reduce_add(float);
float __attribute__((overloadable, convergent)) sub_group_reduce_max(float);
#endif
#define SUB_GROUP_INDEX get_sub_group_id()
#define SUB_GROUP_COUNT get_num_sub_groups()
#define IS_FIRST_LANE (get_sub_group_local_id() == 0)
#define JOIN_LANES_PLUS(x) x = sub_group_reduce_add(x)
#define JOIN_LANES_LARGER(x) x = sub_group_reduce_max(x)

#elif defined(SUB_GROUPS_PTX) || defined(SUB_GROUPS_TWIN)

#define WARP 32
#define SUB_GROUP_INDEX (TEAM_MEMBER / WARP)
#define SUB_GROUP_COUNT (TEAM / WARP)
#define IS_FIRST_LANE (TEAM_MEMBER % WARP == 0)

// The `x` of the lane whose number differs from this one's in the bits of `mask`.
INLINE float exchange(float x, int mask, __local float* values) {
#ifdef SUB_GROUPS_PTX
    __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(x) : "r"(mask));
#else
    values[TEAM_MEMBER] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    x = values[TEAM_MEMBER ^ mask];
    barrier(CLK_LOCAL_MEM_FENCE);
    // PoCL 7.1 would give all work-items the same side of a branch that came straight after the barrier.
    volatile float kept = x;
    x = kept;
#endif
    return x;
}

#define BUTTERFLY(JOIN, x)                                  \
    for (int mask = WARP / 2; mask > 0; mask /= 2) {        \
        const float other = exchange(x, mask, team_values); \
        x = JOIN(x, other);                                 \
    }
#define JOIN_LANES_PLUS(x) BUTTERFLY(PLUS, x)
#define JOIN_LANES_LARGER(x) BUTTERFLY(LARGER, x)

#endif

// Like TEAM_JOIN, for PLUS or LARGER on a float.
#ifdef SUB_GROUP_INDEX
#define TEAM_REDUCE(JOIN, x)                                                                   \
    do {                                                                                       \
        JOIN_LANES_##JOIN(x);                                                                  \
        if (IS_FIRST_LANE) team_values[SUB_GROUP_INDEX] = x;                                   \
        barrier(CLK_LOCAL_MEM_FENCE);                                                          \
        x = team_values[0];                                                                    \
        for (int other = 1; other < SUB_GROUP_COUNT; ++other) x = JOIN(x, team_values[other]); \
        barrier(CLK_LOCAL_MEM_FENCE);                                                          \
    } while (0)
#else
#define TEAM_REDUCE TEAM_JOIN
#endif
