/* Swaps a packet's addresses and ports, and sends it back. Checksums stay right, since they are sums. */
#include <handler.h>

enum { HOP_BY_HOP = 0, TCP = 6, UDP = 17, ROUTING = 43, FRAGMENT = 44, DESTINATION_OPTIONS = 60 };

/* Behind an Ethernet header, the IP header's words are not aligned. The core allows that. */
typedef uint32_t __attribute__((may_alias)) word_t;

static inline void swap_words(uint8_t *first, uint32_t count)
{
    for (word_t *word = (word_t *)first, *end = word + count; word != end; word++) {
        uint32_t source = word[0];
        word[0] = word[count];
        word[count] = source;
    }
}

static inline void swap_ports(uint8_t *header, const uint8_t *end, uint32_t protocol)
{
    if ((protocol == UDP || protocol == TCP) && header + 4 <= end) {
        uint32_t ports = *(word_t *)header;
        *(word_t *)header = ports << 16 | ports >> 16;
    }
}

static void reverse_ipv6(uint8_t *ip, const uint8_t *end)
{
    uint8_t *header = ip + 40, protocol = ip[6];
    swap_words(ip + 8, 4);
    while (header + 8 <= end) {
        bool first_fragment = protocol == FRAGMENT && header[2] == 0 && header[3] < 8;
        if (protocol != HOP_BY_HOP && protocol != ROUTING && protocol != DESTINATION_OPTIONS && !first_fragment)
            break;
        protocol = header[0];
        header += first_fragment ? 8 : 8 * (header[1] + 1);
    }
    swap_ports(header, end, protocol);
}

/* Gives the IP header, or the end of a frame that has none. */
static uint8_t *reverse_ethernet(uint8_t *frame, uint8_t *end)
{
    if (end - frame < 14)
        return end;
    for (uint16_t *half = (uint16_t *)frame; half != (uint16_t *)frame + 3; half++) {
        uint16_t destination = half[0];
        half[0] = half[3];
        half[3] = destination;
    }
    for (uint8_t *field = frame + 12; field + 2 <= end; field += 4) {
        uint32_t type = (uint32_t)field[0] << 8 | field[1];
        if (type != 0x8100 && type != 0x88a8)
            return type == 0x0800 || type == 0x86dd ? field + 2 : end;
    }
    return end;
}

__handler__ void ph(handler_args_t *args)
{
    uint8_t *packet = args->task->pkt_mem;
    uint32_t size = args->task->pkt_mem_size;
    uint8_t *ip = packet, *end = packet + size;
    fairlane_view_t view = fairlane_view(args);
    spin_cmd_t command;

    if (view == FAIRLANE_VIEW_ETHERNET)
        ip = reverse_ethernet(packet, end);
    if (ip + 20 <= end) {
        uint32_t first = ip[0], offset_mask = 0xff1f;
        /* This view changes IPv4 headers alone. With options, one starts like IPv6, but holds its own length. */
        if (view == FAIRLANE_VIEW_PSPIN && (first & 15) == 4 && (first != 0x64 || ((uint16_t *)ip)[1] == size)) {
            first = 0x40 | first >> 4;
            offset_mask = 0x1fff;
        }
        if (first >> 4 == 4) {
            swap_words(ip + 12, 1);
            if ((((uint16_t *)ip)[3] & offset_mask) == 0)
                swap_ports(ip + 4 * (first & 15), end, ip[9]);
        } else if (first >> 4 == 6 && ip + 40 <= end) {
            reverse_ipv6(ip, end);
        }
    }
    spin_send_packet(packet, size, &command);
    spin_cmd_wait(command);
}
