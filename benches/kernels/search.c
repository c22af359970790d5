/* Counts the empty lines in the packet, a byte at a time. */
#include <handler.h>

__handler__ void ph(handler_args_t *args)
{
    const uint8_t *byte = args->task->pkt_mem, *last = byte + args->task->pkt_mem_size - 4;
    int32_t found = 0;

    for (; byte <= last; byte++)
        found += byte[0] == '\r' && byte[1] == '\n' && byte[2] == '\r' && byte[3] == '\n';
    amo_add(args->task->scratchpad[args->cluster_id], found);
}
