/* Looks each of the packet's words up in a table in L2, which keeps the L2 port full. */
#include <handler.h>

__handler__ void ph(handler_args_t *args)
{
    const uint32_t *word = args->task->pkt_mem, *end = word + args->task->pkt_mem_size / 4;
    const uint32_t *table = args->task->handler_mem;
    int32_t hits = 0;

    for (; word != end; word++)
        hits += table[*word * 0x9e3779b1 >> 18] == *word;
    amo_add(args->task->scratchpad[args->cluster_id], hits);
}
