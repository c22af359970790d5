/* Calls a kernel on PACKETS random packets of SIZE bytes. Unlike the simulator, it does not make each one afresh. */
#include <handler.h>

#ifndef PACKETS
#define PACKETS 1
#endif
#ifndef SIZE
#define SIZE 4096
#endif
/* Enough that the host cannot learn a kernel's branches. */
#define DISTINCT 64

static uint32_t packets[DISTINCT][SIZE / 4], scratchpad[4096], handler_memory[65536];

int main(void)
{
    uint32_t random = 1;
    for (int packet = 0; packet < DISTINCT; packet++)
        for (int word = 0; word < SIZE / 4; word++) {
            random ^= random << 13;
            random ^= random >> 17;
            random ^= random << 5;
            packets[packet][word] = random;
        }
    static task_t task = {.handler_mem = handler_memory, .pkt_mem_size = SIZE, .scratchpad = {scratchpad}};
    static handler_args_t args = {.task = &task};
    for (uint32_t count = 0; count < PACKETS; count++) {
        task.pkt_mem = packets[count % DISTINCT];
        ph(&args);
    }
    return 0;
}

#ifdef __riscv
/* There is no C library under qemu: call main, then Linux's exit. */
__asm__(".globl _start\n_start: call main\nli a7, 93\necall");
#endif
