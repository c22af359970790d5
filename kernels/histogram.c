/* Counts the payload's words by their low bits, in this cluster's scratchpad: 1,024 bins, or as many as fit. */
#include "stock.h"

__handler__ void ph(handler_args_t *args)
{
    const task_t *task = args->task;
    int32_t *bins = task->scratchpad[args->cluster_id];
    uint32_t mask = 1023;

    while (mask != 0 && 4 * mask + 4 > task->scratchpad_size[0])
        mask /= 2;
    for (const uint32_t *word = payload(task), *end = word + payload_words(task); word != end; word++)
        amo_add(&bins[*word & mask], 1);
}
