/* Writes each UDP payload to the next slot of the tenant's host memory, and tells its process. */
#include <handler.h>

enum { HEADER_BYTES = 28, SLOT_BYTES = 2048 };

__handler__ void ph(handler_args_t *args)
{
    task_t *task = args->task;
    uint32_t size = task->pkt_mem_size - HEADER_BYTES;
    uint64_t host = (uint64_t)task->host_mem_high << 32 | task->host_mem_low;

    if (size > SLOT_BYTES) {
        fairlane_deliver("too long", 8, NULL);
        return;
    }
    uint32_t offset = (uint32_t)amo_add(task->handler_mem, 1) % (task->host_mem_size / SLOT_BYTES) * SLOT_BYTES;
    spin_dma_to_host(host + offset, (uint32_t)task->pkt_mem + HEADER_BYTES, size, true, NULL);
}
