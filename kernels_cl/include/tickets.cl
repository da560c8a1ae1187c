// Work-items that share out `tickets` pieces of work as they go. Each draws until it gets a ticket past the last.
// No result depends on who does which piece. The counter is 0 between launches.
#include "include/vector.cl"

#define TICKET_PARAMS volatile __global int *counter, int tickets
#define DRAW_TICKET draw_ticket(counter, tickets)

INLINE int draw_ticket(volatile __global int* counter, int tickets) {
    const int ticket = atomic_inc(counter);
    if (ticket == tickets + (int)get_global_size(0) - 1) atomic_xchg(counter, 0);
    return ticket;
}
