/* Makes every call of version 1 of the kernel interface. kernel.elf is this, as that version built it: never rebuild
 * it. */
#include <handler.h>

static uint32_t global = 5;

__handler__ void ph(handler_args_t *args)
{
    task_t *task = args->task;
    uint64_t host = (uint64_t)task->host_mem_high << 32 | task->host_mem_low;
    uint32_t *near = task->scratchpad[args->cluster_id], *far = task->handler_mem, done = 0;
    spin_rw_lock_t *lock = (spin_rw_lock_t *)&near[2];
    spin_cmd_t command;

    spin_write_to_host(host, far[0] + global++, &command);
    spin_cmd_wait(command);
    spin_dma_from_host(host, (uint32_t)near, 4, false, &command);
    spin_cmd_wait(command);
    spin_dma(near, &far[1], 4, 0, 0, &command);
    while (!done)
        spin_dma_test(command, &done);
    spin_dma_to_host(host, (uint32_t)task->l2_pkt_mem, 8, false, NULL);
    spin_rw_lock_r_lock(lock);
    int taken = spin_lock_try_lock(&lock->glock);
    spin_rw_lock_r_unlock(lock);
    spin_rw_lock_w_lock(lock);
    spin_rw_lock_w_unlock(lock);
    rt_time_wait_cycles(10);
    spin_send_packet(task->pkt_mem, task->pkt_mem_size, NULL);
    spin_rdma_put(1, far, 8, NULL);
    printf("%u %d %u %u", far[1], taken, fairlane_view(args), task->scratchpad_size[3]);
}
