/* Writes the packet to the start of host memory, and waits. */
#include "stock.h"

__handler__ void ph(handler_args_t *args)
{
    const task_t *task = args->task;
    uint32_t size = MIN(task->pkt_mem_size, task->host_mem_size);
    spin_cmd_t command;

    spin_dma_to_host(host_memory(task), (uint32_t)task->pkt_mem, size, false, &command);
    spin_cmd_wait(command);
}
