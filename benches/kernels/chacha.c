/* Encrypts the packet with the ChaCha8 rounds: arithmetic on more values than the host has registers. */
#include <handler.h>

static inline void step(uint32_t *sum, uint32_t addend, uint32_t *mixed, int rotation)
{
    *sum += addend;
    *mixed ^= *sum;
    *mixed = *mixed << rotation | *mixed >> (32 - rotation);
}

static inline __attribute__((always_inline)) void quarter_round(uint32_t *x, int a, int b, int c, int d)
{
    step(&x[a], x[b], &x[d], 16);
    step(&x[c], x[d], &x[b], 12);
    step(&x[a], x[b], &x[d], 8);
    step(&x[c], x[d], &x[b], 7);
}

__handler__ void ph(handler_args_t *args)
{
    uint32_t *block = args->task->pkt_mem, blocks = args->task->pkt_mem_size / 64, x[16];

    for (uint32_t counter = 0; counter < blocks; counter++, block += 16) {
        for (uint32_t i = 0; i < 16; i++)
            x[i] = 0x9e3779b9 * i + counter;
        for (int round = 0; round < 8; round += 2) {
            quarter_round(x, 0, 4, 8, 12);
            quarter_round(x, 1, 5, 9, 13);
            quarter_round(x, 2, 6, 10, 14);
            quarter_round(x, 3, 7, 11, 15);
            quarter_round(x, 0, 5, 10, 15);
            quarter_round(x, 1, 6, 11, 12);
            quarter_round(x, 2, 7, 8, 13);
            quarter_round(x, 3, 4, 9, 14);
        }
        for (int i = 0; i < 16; i++)
            block[i] ^= x[i];
    }
}
