#include "daemon/serve/past_service.h"

#include <errno.h>
#include <sys/eventfd.h>

static int open_module(void *context, uint64_t serial)
{
    (void)context, (void)serial;
    return -ENOENT;
}

static void read_counters(void *context, struct counters *counters)
{
    (void)context;
    *counters = (struct counters){0};
}

int past_service_open(struct profile_service *service)
{
    service->is_past = true;
    service->open_module = open_module;
    service->read_counters = read_counters;
    service->ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return service->ready_fd < 0 ? -errno : 0;
}
