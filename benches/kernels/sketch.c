/* A count-min sketch of the packet's words: two atomics in L1 for each, so every bank's load is counted. */
#include <handler.h>

__handler__ void ph(handler_args_t *args)
{
    const uint32_t *word = args->task->pkt_mem, *end = word + args->task->pkt_mem_size / 4;
    int32_t *rows = args->task->scratchpad[args->cluster_id];

    for (; word != end; word++) {
        uint32_t value = *word;
        amo_add(&rows[value * 0x9e3779b1 >> 22], 1);
        amo_add(&rows[1024 + (value * 0x85ebca6b >> 22)], 1);
    }
}
