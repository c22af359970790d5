/* Prints what the kernel beside it writes to the tenant's host memory, where that lies. */
#include <fairlane_host.h>
#include <stdio.h>

int main(int count, char **words)
{
    fairlane_host_t host;
    fairlane_event_t event;

    if (fairlane_host_open(&host, count > 1 ? words[1] : "inbox.sock") < 0) {
        perror("cannot attach");
        return 1;
    }
    while (fflush(stdout) == 0 && fairlane_host_next(&host, &event, -1) > 0) {
        const fairlane_dma_t *dma = event.data;
        if (event.kind == FAIRLANE_EVENT_DMA_TO_HOST)
            printf("at %lu: %.*s\n", (unsigned long)dma->offset, (int)dma->size, (char *)host.memory + dma->offset);
        else if (event.kind == FAIRLANE_EVENT_DELIVERED || event.kind == FAIRLANE_EVENT_FAULT)
            printf("event: %.*s\n", (int)event.size, (const char *)event.data);
    }
    fairlane_host_close(&host);
    return 0;
}
