/* What the stock kernels share. Their payload is whatever follows an IPv4 header and a UDP header. */
#include <handler.h>

#define HEADER_BYTES 28

static inline const uint32_t *payload(const task_t *task)
{
    return (const uint32_t *)((const uint8_t *)task->pkt_mem + HEADER_BYTES);
}

static inline uint32_t payload_words(const task_t *task)
{
    return task->pkt_mem_size < HEADER_BYTES ? 0 : (task->pkt_mem_size - HEADER_BYTES) / 4;
}

static inline uint64_t host_memory(const task_t *task)
{
    return (uint64_t)task->host_mem_high << 32 | task->host_mem_low;
}
