/* Adds up the medians of groups of words, by a sort in a function of its own: calls, and branches that surprise. */
#include <handler.h>

#define GROUP 9

static __attribute__((noinline)) void insert(uint32_t *sorted, int count, uint32_t value)
{
    for (; count > 0 && sorted[count - 1] > value; count--)
        sorted[count] = sorted[count - 1];
    sorted[count] = value;
}

__handler__ void ph(handler_args_t *args)
{
    const uint32_t *word = args->task->pkt_mem;
    uint32_t sorted[GROUP], sum = 0;

    for (uint32_t groups = args->task->pkt_mem_size / 4 / GROUP; groups > 0; groups--) {
        for (int count = 0; count < GROUP; count++)
            insert(sorted, count, *word++);
        sum += sorted[GROUP / 2];
    }
    amo_add(args->task->scratchpad[args->cluster_id], (int32_t)sum);
}
