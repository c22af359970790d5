/* The registers of fairlane_top, as byte addresses of 32-bit words. docs/registers.md explains them.
 * Made from crates/rtl/src/map.rs: change that, and not this. */
#ifndef FAIRLANE_REGISTERS_H
#define FAIRLANE_REGISTERS_H

/* What FAIRLANE_REG_BUILT_POLICY reads as. */
#define FAIRLANE_POLICY_RR 0u
#define FAIRLANE_POLICY_WRR 1u
#define FAIRLANE_POLICY_WLBVT 2u
#define FAIRLANE_POLICY_FAIR 3u

/* The version of this map. */
#define FAIRLANE_REG_VERSION 0x00000u
#define FAIRLANE_REG_VERSION_BITS 32
#define FAIRLANE_REG_VERSION_VALUE 1u

/* 0 is rr, 1 wrr, 2 wlbvt and 3 fair. */
#define FAIRLANE_REG_BUILT_POLICY 0x00004u
#define FAIRLANE_REG_BUILT_POLICY_BITS 2

/* The parameter Queues. */
#define FAIRLANE_REG_BUILT_QUEUES 0x00008u
#define FAIRLANE_REG_BUILT_QUEUES_BITS 16

/* The parameter Rules. */
#define FAIRLANE_REG_BUILT_RULES 0x0000cu
#define FAIRLANE_REG_BUILT_RULES_BITS 16

/* The parameter Limiters. */
#define FAIRLANE_REG_BUILT_LIMITERS 0x00010u
#define FAIRLANE_REG_BUILT_LIMITERS_BITS 16

/* The parameter Cores. */
#define FAIRLANE_REG_BUILT_CORES 0x00014u
#define FAIRLANE_REG_BUILT_CORES_BITS 16

/* The parameter Depth. */
#define FAIRLANE_REG_BUILT_DEPTH 0x00018u
#define FAIRLANE_REG_BUILT_DEPTH_BITS 16

/* The parameter BeatBytes. */
#define FAIRLANE_REG_BUILT_BEAT_BYTES 0x0001cu
#define FAIRLANE_REG_BUILT_BEAT_BYTES_BITS 16

/* How many cores get jobs, up to Cores. Write it last: until then, none runs. */
#define FAIRLANE_REG_CORES 0x00020u
#define FAIRLANE_REG_CORES_BITS 7

/* The cycles that a limiter makes up for, if its tenant was kept waiting. */
#define FAIRLANE_REG_CATCH_UP 0x00024u
#define FAIRLANE_REG_CATCH_UP_BITS 32

/* Packets that matched no rule. */
#define FAIRLANE_REG_UNMATCHED 0x00040u
#define FAIRLANE_REG_UNMATCHED_BITS 48

/* Of cores. 0 counts as 1. Under fair, write its stride too, or all if the lightest weight changes. */
#define FAIRLANE_REG_QUEUE_WEIGHT(index) (0x20000u + 0x80u * (index))
#define FAIRLANE_REG_QUEUE_WEIGHT_BITS 16

/* For fair, its reciprocal weight: 65535 times the lightest, over its own. 0 counts as 1. */
#define FAIRLANE_REG_QUEUE_STRIDE(index) (0x20004u + 0x80u * (index))
#define FAIRLANE_REG_QUEUE_STRIDE_BITS 16

/* For fair: it comes first while it runs on fewer cores. */
#define FAIRLANE_REG_QUEUE_FLOOR(index) (0x20008u + 0x80u * (index))
#define FAIRLANE_REG_QUEUE_FLOOR_BITS 7

/* That may wait. More are dropped. It counts as 1 at least, and Depth at most. */
#define FAIRLANE_REG_QUEUE_MOST_DESCRIPTORS(index) (0x2000cu + 0x80u * (index))
#define FAIRLANE_REG_QUEUE_MOST_DESCRIPTORS_BITS 16

/* A job is killed after so many cycles. 0 counts as 1. */
#define FAIRLANE_REG_QUEUE_CYCLE_LIMIT(index) (0x20010u + 0x80u * (index))
#define FAIRLANE_REG_QUEUE_CYCLE_LIMIT_BITS 24

/* Its egress in each round, in 256ths of a byte. Keep it at a fragment or more. It counts as a beat at least. */
#define FAIRLANE_REG_QUEUE_QUANTUM(index) (0x20014u + 0x80u * (index))
#define FAIRLANE_REG_QUEUE_QUANTUM_BITS 32

/* The largest piece of its transfers, in bytes, rounded down to beats, but to one at least. 0 leaves them whole. */
#define FAIRLANE_REG_QUEUE_FRAGMENT(index) (0x20018u + 0x80u * (index))
#define FAIRLANE_REG_QUEUE_FRAGMENT_BITS 21

/* Packets that matched its rules. */
#define FAIRLANE_REG_QUEUE_OFFERED(index) (0x20040u + 0x80u * (index))
#define FAIRLANE_REG_QUEUE_OFFERED_BITS 48

/* Those that found it full. */
#define FAIRLANE_REG_QUEUE_DROPPED(index) (0x20048u + 0x80u * (index))
#define FAIRLANE_REG_QUEUE_DROPPED_BITS 48

/* Jobs that ended within their limit. */
#define FAIRLANE_REG_QUEUE_COMPLETED(index) (0x20050u + 0x80u * (index))
#define FAIRLANE_REG_QUEUE_COMPLETED_BITS 48

/* Jobs that met it. */
#define FAIRLANE_REG_QUEUE_KILLED(index) (0x20058u + 0x80u * (index))
#define FAIRLANE_REG_QUEUE_KILLED_BITS 48

/* Of the jobs that have ended. */
#define FAIRLANE_REG_QUEUE_CORE_CYCLES(index) (0x20060u + 0x80u * (index))
#define FAIRLANE_REG_QUEUE_CORE_CYCLES_BITS 48

/* Of the pieces that have had the bus. */
#define FAIRLANE_REG_QUEUE_EGRESS_BYTES(index) (0x20068u + 0x80u * (index))
#define FAIRLANE_REG_QUEUE_EGRESS_BYTES_BITS 48

/* Clear it while the rest changes. */
#define FAIRLANE_REG_RULE_ENABLED(index) (0x40000u + 0x80u * (index))
#define FAIRLANE_REG_RULE_ENABLED_BITS 1

/* Whose the packet is. */
#define FAIRLANE_REG_RULE_QUEUE(index) (0x40004u + 0x80u * (index))
#define FAIRLANE_REG_RULE_QUEUE_BITS 10

/* What a packet must have, besides the two prefixes. */
#define FAIRLANE_REG_RULE_NEEDS(index) (0x40008u + 0x80u * (index))
#define FAIRLANE_REG_RULE_NEEDS_BITS 6
#define FAIRLANE_REG_RULE_NEEDS_DST_MAC (1u << 0)
#define FAIRLANE_REG_RULE_NEEDS_VLAN (1u << 1)
#define FAIRLANE_REG_RULE_NEEDS_IPV4 (1u << 2)
#define FAIRLANE_REG_RULE_NEEDS_IPV6 (1u << 3)
#define FAIRLANE_REG_RULE_NEEDS_PROTO (1u << 4)
#define FAIRLANE_REG_RULE_NEEDS_PORTS (1u << 5)

/* With its first byte at the top. */
#define FAIRLANE_REG_RULE_DST_MAC(index) (0x4000cu + 0x80u * (index))
#define FAIRLANE_REG_RULE_DST_MAC_BITS 48

/* The outermost. */
#define FAIRLANE_REG_RULE_VLAN(index) (0x40014u + 0x80u * (index))
#define FAIRLANE_REG_RULE_VLAN_BITS 12

/* The IP protocol. */
#define FAIRLANE_REG_RULE_PROTO(index) (0x40018u + 0x80u * (index))
#define FAIRLANE_REG_RULE_PROTO_BITS 8

/* With its first byte at the top. One of IPv4 is in the lowest word. */
#define FAIRLANE_REG_RULE_SRC(index) (0x4001cu + 0x80u * (index))
#define FAIRLANE_REG_RULE_SRC_BITS 128

/* How many of those bits count, from the top: 96 more for IPv4. */
#define FAIRLANE_REG_RULE_SRC_PREFIX(index) (0x4002cu + 0x80u * (index))
#define FAIRLANE_REG_RULE_SRC_PREFIX_BITS 8

/* As src. */
#define FAIRLANE_REG_RULE_DST(index) (0x40030u + 0x80u * (index))
#define FAIRLANE_REG_RULE_DST_BITS 128

/* As src_prefix. */
#define FAIRLANE_REG_RULE_DST_PREFIX(index) (0x40040u + 0x80u * (index))
#define FAIRLANE_REG_RULE_DST_PREFIX_BITS 8

/* The first in the lower half, and the last in the upper. */
#define FAIRLANE_REG_RULE_SRC_PORTS(index) (0x40044u + 0x80u * (index))
#define FAIRLANE_REG_RULE_SRC_PORTS_BITS 32

/* Likewise. */
#define FAIRLANE_REG_RULE_DST_PORTS(index) (0x40048u + 0x80u * (index))
#define FAIRLANE_REG_RULE_DST_PORTS_BITS 32

/* The cycles for a byte or a request, with 24 bits of fraction. 0 is no limit. */
#define FAIRLANE_REG_LIMITER_PERIOD(index) (0x80000u + 0x20u * (index))
#define FAIRLANE_REG_LIMITER_PERIOD_BITS 48

/* Or else it counts bytes. */
#define FAIRLANE_REG_LIMITER_COUNTS_REQUESTS(index) (0x80008u + 0x20u * (index))
#define FAIRLANE_REG_LIMITER_COUNTS_REQUESTS_BITS 1

/* The cycles that it saves up while nothing waits. */
#define FAIRLANE_REG_LIMITER_BURST(index) (0x8000cu + 0x20u * (index))
#define FAIRLANE_REG_LIMITER_BURST_BITS 32

#endif
