/* Computes for about params[0] cycles, and for 32 at least. */
#include <handler.h>

/* What the rest of the handler takes on an idle device, most of it to read the parameter from L2. */
#define OVERHEAD_CYCLES 28
#define CYCLES_PER_TURN 4

__handler__ void ph(handler_args_t *args)
{
    uint32_t cycles = *(const uint32_t *)args->task->handler_mem;
    if (cycles < OVERHEAD_CYCLES + CYCLES_PER_TURN)
        return;
    uint32_t turns = (cycles - OVERHEAD_CYCLES) / CYCLES_PER_TURN;
    /* In assembly, so that every compiler makes a turn cost the same. */
    __asm__ volatile("1: addi %0, %0, -1\n"
                     "   bnez %0, 1b"
                     : "+r"(turns));
}
