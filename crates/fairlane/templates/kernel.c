/* Answers each UDP packet with the sum of its payload's words, and counts the packets. */
#include <handler.h>

#define HEADER_WORDS 7 /* IPv4 without options, and UDP */

/* The payload handler: it runs once for each packet, on many cores at once. */
__handler__ void ph(handler_args_t *args)
{
    task_t *task = args->task;
    uint32_t *packet = task->pkt_mem;
    uint32_t words = task->pkt_mem_size / 4, sum = 0;

    if (words <= HEADER_WORDS || *(uint8_t *)packet != 0x45)
        return;
    for (uint32_t i = HEADER_WORDS; i < words; i++)
        sum += packet[i];
    amo_add(task->scratchpad[args->cluster_id], 1);

    uint32_t source = packet[3], ports = packet[5];
    packet[3] = packet[4];
    packet[4] = source;
    packet[5] = ports << 16 | ports >> 16;
    packet[6] &= 0xffff; /* no UDP checksum */
    packet[HEADER_WORDS] = sum;

    spin_cmd_t send;
    spin_send_packet(packet, task->pkt_mem_size, &send);
    spin_cmd_wait(send);
}
