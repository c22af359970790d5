/* Makes the transfers that the payload's first three words ask for, and waits for each: which kind, how many bytes,
 * and how many times. They go to or from this cluster's scratchpad. A request that does not fit is ignored. */
#include "stock.h"

enum { SEND, HOST_WRITE, HOST_READ, L2_READ, HOST_READ_AND_SEND, KINDS };

#define MAX_BYTES 8192
#define MAX_COUNT 1024

__handler__ void ph(handler_args_t *args)
{
    const task_t *task = args->task;
    if (task->pkt_mem_size < HEADER_BYTES + 12)
        return;
    uint32_t kind = payload(task)[0], bytes = payload(task)[1], count = payload(task)[2];
    uint32_t far_bytes = kind == L2_READ ? task->handler_mem_size : task->host_mem_size;
    if (kind >= KINDS || bytes > MAX_BYTES || count > MAX_COUNT || bytes > MIN(task->scratchpad_size[0], far_bytes))
        return;
    void *buffer = task->scratchpad[args->cluster_id];
    spin_cmd_t command = 0;

    while (count--) {
        if (kind == HOST_READ_AND_SEND) {
            spin_dma_from_host(host_memory(task), (uint32_t)buffer, bytes, false, &command);
            spin_cmd_wait(command);
        }
        if (kind == HOST_WRITE)
            spin_dma_to_host(host_memory(task), (uint32_t)buffer, bytes, false, &command);
        else if (kind == HOST_READ)
            spin_dma_from_host(host_memory(task), (uint32_t)buffer, bytes, false, &command);
        else if (kind == L2_READ)
            spin_dma(task->handler_mem, buffer, bytes, 0, 0, &command);
        else
            spin_send_packet(buffer, bytes, &command);
        spin_cmd_wait(command);
    }
}
