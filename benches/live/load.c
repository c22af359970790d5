/* Traffic for the live benchmarks, over whichever port DPDK is given. Every frame is a UDP packet of 64 bytes.
 *
 *   load EAL-OPTIONS -- SECONDS loop FRAMES PORTS    keeps FRAMES going round, to PORTS ports in turn
 *   load EAL-OPTIONS -- SECONDS offer RATE...        a stream at each RATE, in packets a second, to a port of its own
 *
 * It prints a line of JSON for the loop, or for each stream. The first fifth of the time is not counted. */
#include <rte_cycles.h>
#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>

enum { FIRST_PORT = 10000, BURST = 32, MAX_STREAMS = 4, BUCKETS = 100000, BUCKET_NS = 100 };

struct __attribute__((packed, aligned(2))) frame {
    struct rte_ether_hdr link;
    struct rte_ipv4_hdr ip;
    struct rte_udp_hdr udp;
    uint8_t unused[6];
    uint64_t stream, sent_at; /* 0 for a frame that is not counted */
};

struct stream {
    double gap, due; /* in ticks */
    uint64_t offered, refused, returned, times[BUCKETS];
};

static struct rte_mempool *pool;
static struct stream streams[MAX_STREAMS];
static struct frame blank;

static void open_port(void)
{
    static const struct rte_eth_conf defaults;
    struct rte_eth_link link = {0};
    pool = rte_pktmbuf_pool_create("frames", 16383, 256, 0, RTE_MBUF_DEFAULT_BUF_SIZE, 0);
    if (!pool || rte_eth_dev_configure(0, 1, 1, &defaults) || rte_eth_rx_queue_setup(0, 0, 2048, 0, NULL, pool) ||
        rte_eth_tx_queue_setup(0, 0, 2048, 0, NULL) || rte_eth_dev_start(0))
        rte_exit(1, "cannot start the port\n");
    for (int tries = 0; tries < 500 && !link.link_status; tries++, rte_delay_us_sleep(10000))
        rte_eth_link_get_nowait(0, &link);
    blank.link = (struct rte_ether_hdr){{{2, 0, 0, 0, 0, 2}}, {{2, 0, 0, 0, 0, 1}}, RTE_BE16(RTE_ETHER_TYPE_IPV4)};
    blank.ip = (struct rte_ipv4_hdr){.version_ihl = 0x45, .total_length = RTE_BE16(50), .time_to_live = 64};
    blank.ip.next_proto_id = IPPROTO_UDP;
    blank.ip.src_addr = RTE_BE32(RTE_IPV4(198, 18, 0, 1));
    blank.ip.dst_addr = RTE_BE32(RTE_IPV4(198, 18, 0, 2));
    blank.ip.hdr_checksum = rte_ipv4_cksum(&blank.ip);
    blank.udp.dgram_len = RTE_BE16(30);
}

/* Its two ports are the same, so that it is still the same tenant's once they have been swapped. */
static void fill(struct rte_mbuf *buffer, unsigned stream, uint64_t sent_at)
{
    struct frame *frame = rte_pktmbuf_mtod(buffer, struct frame *);
    buffer->pkt_len = buffer->data_len = sizeof *frame;
    *frame = blank;
    frame->udp.src_port = frame->udp.dst_port = rte_cpu_to_be_16(FIRST_PORT + stream);
    frame->stream = stream;
    frame->sent_at = sent_at;
}

static void loop(uint64_t counted_from, uint64_t end, unsigned frames, unsigned ports)
{
    struct rte_mbuf *burst[BURST];
    uint64_t returned = 0, now;
    unsigned made = 0;
    while ((now = rte_rdtsc()) < end) {
        unsigned count = made < frames ? BURST : rte_eth_rx_burst(0, 0, burst, BURST);
        if (made < frames && rte_pktmbuf_alloc_bulk(pool, burst, BURST) == 0)
            for (unsigned at = 0; at < BURST; at++)
                fill(burst[at], made++ % ports, 0);
        returned += now >= counted_from ? count : 0;
        for (unsigned sent = 0; sent < count && rte_rdtsc() < end;)
            sent += rte_eth_tx_burst(0, 0, burst + sent, count - sent);
    }
    printf("{\"pps\": %.0f}\n", (double)returned * (double)rte_get_tsc_hz() / (double)(end - counted_from));
}

/* A stream that has fallen behind does not make up more than a burst. */
static void send_due(unsigned count, uint64_t now, bool is_counted)
{
    struct rte_mbuf *burst[MAX_STREAMS * BURST];
    uint8_t owners[MAX_STREAMS * BURST];
    unsigned due = 0;
    for (unsigned at = 0; at < count; at++) {
        struct stream *stream = &streams[at];
        stream->due = RTE_MAX(stream->due, (double)now - (BURST - 1) * stream->gap);
        for (unsigned most = due + BURST; due < most && stream->due <= (double)now; stream->due += stream->gap)
            owners[due++] = at;
    }
    if (due == 0 || rte_pktmbuf_alloc_bulk(pool, burst, due))
        return;
    for (unsigned at = 0; at < due; at++)
        fill(burst[at], owners[at], is_counted ? now : 0);
    unsigned sent = rte_eth_tx_burst(0, 0, burst, due);
    rte_pktmbuf_free_bulk(burst + sent, due - sent);
    for (unsigned at = 0; at < due && is_counted; at++) {
        streams[owners[at]].offered++;
        streams[owners[at]].refused += at >= sent;
    }
}

static double percentile_us(const struct stream *stream, double fraction)
{
    uint64_t seen = 0;
    unsigned bucket = 0;
    while (bucket < BUCKETS - 1 && (double)(seen += stream->times[bucket]) < fraction * (double)stream->returned)
        bucket++;
    return bucket * BUCKET_NS / 1e3;
}

static void offer(uint64_t counted_from, uint64_t end, unsigned count, char **rates)
{
    double hertz = (double)rte_get_tsc_hz(), buckets_per_tick = 1e9 / BUCKET_NS / hertz;
    struct rte_mbuf *burst[2 * BURST];
    for (unsigned at = 0; at < count; at++) {
        double rate = strtod(rates[at], NULL);
        streams[at].gap = rate > 0 ? hertz / rate : 0;
        streams[at].due = rate > 0 ? 0 : 1e30;
    }
    for (uint64_t now; (now = rte_rdtsc()) < end + rte_get_tsc_hz() / 5;) {
        if (now < end)
            send_due(count, now, now >= counted_from);
        unsigned returned = rte_eth_rx_burst(0, 0, burst, 2 * BURST);
        now = returned ? rte_rdtsc() : now;
        for (unsigned at = 0; at < returned; at++) {
            const struct frame *frame = rte_pktmbuf_mtod(burst[at], struct frame *);
            if (frame->sent_at && frame->stream < count) {
                uint64_t bucket = (uint64_t)((double)(now - frame->sent_at) * buckets_per_tick);
                streams[frame->stream].returned++;
                streams[frame->stream].times[RTE_MIN(bucket, BUCKETS - 1ul)]++;
            }
        }
        rte_pktmbuf_free_bulk(burst, returned);
    }
    for (const struct stream *it = streams; it < streams + count; it++)
        printf("{\"seconds\": %f, \"offered\": %" PRIu64 ", \"refused\": %" PRIu64 ", \"returned\": %" PRIu64
               ", \"p50\": %.1f, \"p99\": %.1f}\n",
               (double)(end - counted_from) / hertz, it->offered, it->refused, it->returned, percentile_us(it, 0.5),
               percentile_us(it, 0.99));
}

int main(int count, char **words)
{
    int taken = rte_eal_init(count, words);
    if (taken < 0 || count - taken < 4 || count - taken > 3 + MAX_STREAMS)
        rte_exit(2, "see the head of load.c for its arguments\n");
    words += taken;
    open_port();
    uint64_t ticks = (uint64_t)(strtod(words[1], NULL) * (double)rte_get_tsc_hz()), start = rte_rdtsc();
    if (strcmp(words[2], "loop") == 0)
        loop(start + ticks / 5, start + ticks, strtoul(words[3], NULL, 10), strtoul(words[4], NULL, 10));
    else
        offer(start + ticks / 5, start + ticks, count - taken - 3, words + 3);
    rte_eth_dev_stop(0);
    return rte_eth_dev_close(0) != 0;
}
