/* Adds the payload, as a vector of words, to this cluster's scratchpad, as far as that reaches. */
#include "stock.h"

__handler__ void ph(handler_args_t *args)
{
    const task_t *task = args->task;
    const uint32_t *word = payload(task);
    uint32_t words = payload_words(task), room = task->scratchpad_size[0] / 4;

    for (int32_t *sum = task->scratchpad[args->cluster_id], *end = sum + MIN(words, room); sum != end; sum++)
        amo_add(sum, (int32_t)*word++);
}
