/* A tenant's host memory and event queue, for its own process on Linux. This header is the whole library; docs/host.md
 * explains it. One thread at a time may read the events. */
#ifndef FAIRLANE_HOST_H
#define FAIRLANE_HOST_H

#include <errno.h>
#include <linux/futex.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

/* Later versions may add kinds: pass over those that you do not know. */
enum {
    FAIRLANE_EVENT_DELIVERED = 1, /* data: what the kernel gave to fairlane_deliver */
    FAIRLANE_EVENT_DMA_TO_HOST,   /* data: a fairlane_dma_t */
    FAIRLANE_EVENT_DMA_FROM_HOST, /* data: a fairlane_dma_t */
    FAIRLANE_EVENT_FAULT,         /* data: the event's name in the report, with no NUL */
};

typedef struct {
    uint64_t offset, size; /* within the host memory */
} fairlane_dma_t;

typedef struct {
    uint32_t kind, size;
    const void *data; /* in the queue itself, until the next call of fairlane_host_next */
} fairlane_event_t;

struct fairlane_header {
    uint32_t magic, version;
    uint64_t memory_offset, memory_size, rings_offset;
    uint32_t rings, ring_size, closed, unused[5], sleeping;
};

struct fairlane_ring {
    uint64_t head, lost, unused[6], tail, unused_too[7];
};

typedef struct {
    void *memory; /* what the kernel reaches by DMA */
    size_t memory_size;
    /* The rest is the library's own. */
    struct fairlane_header *header;
    size_t mapped;
    uint32_t ring, held;
} fairlane_host_t;

/* Asks the node for the file, and gives its descriptor. */
static inline int fairlane_host_file(int connection, const char *path)
{
    static const char request[] = "{\"command\":\"attach\"}\n";
    struct sockaddr_un address;
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control;
    char answer[256] = "";
    struct iovec part = {answer, sizeof answer};
    struct msghdr message;
    int file = -1;

    memset(&address, 0, sizeof address);
    memset(&message, 0, sizeof message);
    if (strlen(path) >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    address.sun_family = AF_UNIX;
    memcpy(address.sun_path, path, strlen(path) + 1);
    message.msg_iov = &part;
    message.msg_iovlen = 1;
    message.msg_control = &control;
    message.msg_controllen = sizeof control;
    if (connect(connection, (struct sockaddr *)&address, sizeof address) < 0 ||
        send(connection, request, sizeof request - 1, MSG_NOSIGNAL) < 0 ||
        recvmsg(connection, &message, MSG_CMSG_CLOEXEC) < 0)
        return -1;
    if (CMSG_FIRSTHDR(&message))
        memcpy(&file, CMSG_DATA(&control.header), sizeof file);
    else
        errno = strncmp(answer, "{\"failed\"", 9) == 0 ? EAGAIN : EACCES;
    return file;
}

static inline void fairlane_host_close(fairlane_host_t *host);

/* Maps the memory of the tenant whose `socket` is at `path`. Gives 0, or -1 with errno set. */
static inline int fairlane_host_open(fairlane_host_t *host, const char *path)
{
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int file = connection < 0 ? -1 : fairlane_host_file(connection, path);
    void *pages = MAP_FAILED;
    struct stat status;

    memset(host, 0, sizeof *host);
    if (file >= 0 && fstat(file, &status) == 0)
        pages = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    int cause = errno;
    if (file >= 0)
        close(file);
    if (connection >= 0)
        close(connection);
    errno = cause;
    if (pages == MAP_FAILED)
        return -1;
    host->header = (struct fairlane_header *)pages;
    host->mapped = (size_t)status.st_size;
    if (host->header->magic != 0x484e4c46 || host->header->version != 1) {
        fairlane_host_close(host);
        errno = EPROTO;
        return -1;
    }
    host->memory = (char *)pages + host->header->memory_offset;
    host->memory_size = host->header->memory_size;
    return 0;
}

static inline struct fairlane_ring *fairlane_host_ring(const fairlane_host_t *host, uint32_t ring)
{
    size_t stride = sizeof(struct fairlane_ring) + host->header->ring_size;
    return (struct fairlane_ring *)((char *)host->header + host->header->rings_offset + ring * stride);
}

/* Gives the last event's room back to the node. */
static inline void fairlane_host_release(fairlane_host_t *host)
{
    if (host->held) {
        struct fairlane_ring *ring = fairlane_host_ring(host, host->ring);
        __atomic_store_n(&ring->tail, ring->tail + host->held, __ATOMIC_RELEASE);
        host->held = 0;
    }
}

static inline int fairlane_host_poll(fairlane_host_t *host, fairlane_event_t *event)
{
    fairlane_host_release(host);
    for (uint32_t tried = 0; tried < host->header->rings; tried++) {
        host->ring = (host->ring + 1) % host->header->rings;
        struct fairlane_ring *ring = fairlane_host_ring(host, host->ring);
        while (__atomic_load_n(&ring->head, __ATOMIC_ACQUIRE) != ring->tail) {
            const uint32_t *record = (const uint32_t *)(ring + 1) + (ring->tail & (host->header->ring_size - 1)) / 4;
            event->size = record[0];
            event->kind = record[1];
            event->data = record + 2;
            host->held = 8 + (event->size + 7) / 8 * 8;
            if (event->kind != 0)
                return 1;
            fairlane_host_release(host);
        }
    }
    return 0;
}

/* Waits for the next event for up to `timeout_ms`, or for ever if that is negative. Gives 1 with an event, 0 without,
 * or -1 with errno set: to EPIPE once the tenant or its node is gone and every event has been read, or to EINTR. */
static inline int fairlane_host_next(fairlane_host_t *host, fairlane_event_t *event, int timeout_ms)
{
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    uint32_t *sleeping = &host->header->sleeping;

    for (int may_sleep = 0;; may_sleep = !may_sleep) {
        uint32_t closed = __atomic_load_n(&host->header->closed, __ATOMIC_ACQUIRE);
        if (fairlane_host_poll(host, event))
            return 1;
        if (closed) {
            errno = EPIPE;
            return -1;
        }
        if (timeout_ms == 0)
            return 0;
        if (!may_sleep) {
            __atomic_store_n(sleeping, 1, __ATOMIC_RELAXED);
            __atomic_thread_fence(__ATOMIC_SEQ_CST);
        } else if (syscall(SYS_futex, sleeping, FUTEX_WAIT, 1, timeout_ms < 0 ? NULL : &timeout) < 0 && errno != EAGAIN)
            return errno == ETIMEDOUT ? 0 : -1;
    }
}

/* The events that have found the queue full. */
static inline uint64_t fairlane_host_lost(const fairlane_host_t *host)
{
    uint64_t lost = 0;
    for (uint32_t ring = 0; ring < host->header->rings; ring++)
        lost += __atomic_load_n(&fairlane_host_ring(host, ring)->lost, __ATOMIC_RELAXED);
    return lost;
}

static inline void fairlane_host_close(fairlane_host_t *host)
{
    fairlane_host_release(host);
    munmap(host->header, host->mapped);
    memset(host, 0, sizeof *host);
}

#endif
