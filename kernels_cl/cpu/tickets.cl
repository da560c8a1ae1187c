// Work-items that share out `tickets` pieces of work as they go. Each draws until it gets a ticket past the last.
// No result depends on who does which piece. The counter is 0 between launches.
#include "common/vector.cl"

#define TICKET_PARAMS volatile __global int *counter, int tickets
#define DRAW_TICKET draw_ticket(counter, tickets)

// Of the ticket that ends a work-item's work. On a CPU, that work-item then sees all that the others wrote.
#define IS_LAST_TO_FINISH(ticket) ((ticket) == tickets + (int)get_global_size(0) - 1)

INLINE int draw_ticket(volatile __global int* counter, int tickets) {
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    const int ticket = atomic_inc(counter);
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    if (IS_LAST_TO_FINISH(ticket)) atomic_xchg(counter, 0);
    return ticket;
}

// For `count` work-items that each come once. The last then sees all that the others wrote.
INLINE bool is_last_to_arrive(volatile __global int* counter, int count) {
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    const bool is_last = atomic_inc(counter) == count - 1;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    if (is_last) atomic_xchg(counter, 0);
    return is_last;
}
