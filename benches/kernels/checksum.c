/* The Internet checksum: a load and an addition a turn, so checks and accounting weigh most here. */
#include <handler.h>

__handler__ void ph(handler_args_t *args)
{
    const uint16_t *half = args->task->pkt_mem, *end = half + args->task->pkt_mem_size / 2;
    uint32_t sum = 0;

    while (half != end)
        sum += *half++;
    amo_add(args->task->scratchpad[args->cluster_id], (int32_t)((sum & 0xffff) + (sum >> 16)));
}
