/* CRC-32 a byte at a time, from a table that it builds on the stack. */
#include <handler.h>

__handler__ void ph(handler_args_t *args)
{
    const uint8_t *byte = args->task->pkt_mem, *end = byte + args->task->pkt_mem_size;
    uint32_t table[256], crc = ~0u;

    table[0] = 0;
    for (uint32_t bit = 128, entry = 0xedb88320; bit != 0; bit /= 2, entry = entry >> 1 ^ (entry & 1 ? 0xedb88320 : 0))
        for (uint32_t index = 0; index < 256; index += 2 * bit)
            table[index + bit] = table[index] ^ entry;
    while (byte != end)
        crc = crc >> 8 ^ table[(crc ^ *byte++) & 255]; // NOLINT: the loops above fill the whole table
    amo_add(args->task->scratchpad[args->cluster_id], (int32_t)~crc);
}
