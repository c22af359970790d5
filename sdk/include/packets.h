/* IPv4 and UDP headers as they are under view = "pspin": little-endian, with version and ihl exchanged. */
#ifndef FAIRLANE_PACKETS_H
#define FAIRLANE_PACKETS_H

#include <stdint.h>

/* None of these is packed: the offsets are the same without, and the compiler then reads whole fields. */
typedef struct ip_hdr {
    uint8_t version : 4;
    uint8_t ihl : 4;
    uint8_t tos;
    uint16_t length;
    uint16_t identification;
    uint16_t offset;
    uint8_t ttl;
    uint8_t protocol;
    uint16_t checksum;
    uint32_t source_id;
    uint32_t dest_id;
} ip_hdr_t;

typedef struct udp_hdr {
    uint16_t src_port;
    uint16_t dst_port;
    uint16_t length;
    uint16_t checksum;
} udp_hdr_t;

typedef struct pkt_hdr {
    ip_hdr_t ip_hdr;
    udp_hdr_t udp_hdr;
} pkt_hdr_t;

#endif
