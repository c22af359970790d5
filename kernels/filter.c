/* Hashes the payload's first eight bytes to a word of handler_mem, which says where in host memory the packet goes,
 * and copies it there. A packet that does not fit there is discarded. */
#include "stock.h"

static inline uint32_t mix(uint32_t hash)
{
    hash = (hash ^ hash >> 16) * 0x85ebca6bu;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35u;
    return hash ^ hash >> 16;
}

__handler__ void ph(handler_args_t *args)
{
    const task_t *task = args->task;
    const uint32_t *table = task->handler_mem;
    uint32_t size = task->pkt_mem_size;
    spin_cmd_t command;

    if (payload_words(task) < 2)
        return;
    uint32_t hash = mix(mix(payload(task)[0]) + payload(task)[1]);
    uint32_t offset = table[(uint64_t)hash * (task->handler_mem_size / 4) >> 32];
    if ((uint64_t)offset + size > task->host_mem_size)
        return;
    spin_dma_to_host(host_memory(task) + offset, (uint32_t)task->pkt_mem, size, false, &command);
    spin_cmd_wait(command);
}
