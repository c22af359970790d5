/* Answers a read: fills the packet from the start of host memory, then sends it, waiting for each. */
#include "stock.h"

__handler__ void ph(handler_args_t *args)
{
    const task_t *task = args->task;
    uint32_t size = MIN(task->pkt_mem_size, task->host_mem_size);
    spin_cmd_t command;

    spin_dma_from_host(host_memory(task), (uint32_t)task->pkt_mem, size, false, &command);
    spin_cmd_wait(command);
    spin_send_packet(task->pkt_mem, size, &command);
    spin_cmd_wait(command);
}
