/* As much of the SDK as the benchmark's kernels use, for a plain process: native, or under qemu. Nothing is atomic. */
#ifndef HOST_HANDLER_H
#define HOST_HANDLER_H

#include <stddef.h>
#include <stdint.h>

#define __handler__

typedef struct {
    void *handler_mem;
    void *pkt_mem;
    size_t pkt_mem_size;
    void *scratchpad[4];
} task_t;

typedef struct {
    task_t *task;
    uint32_t cluster_id;
} handler_args_t;

static inline void amo_add(int32_t *word, int32_t amount)
{
    *word = (int32_t)((uint32_t)*word + (uint32_t)amount);
}

void ph(handler_args_t *args);

#endif
