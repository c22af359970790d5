/* Adds up the payload's words, and adds that to the first word of this cluster's scratchpad. */
#include "stock.h"

__handler__ void ph(handler_args_t *args)
{
    const task_t *task = args->task;
    uint32_t total = 0;

    for (const uint32_t *word = payload(task), *end = word + payload_words(task); word != end; word++)
        total += *word;
    amo_add(task->scratchpad[args->cluster_id], (int32_t)total);
}
