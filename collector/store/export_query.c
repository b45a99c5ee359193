#include "collector/store/export_query.h"

#include "collector/base/clock.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

enum { MILLISECONDS_MAX = 3600 * 1000 };

int export_query_read(const char *name, unsigned milliseconds, int64_t history_ns,
                      struct profile_query *query)
{
    static const char *const names[PROFILE_KIND_COUNT] = {
        [PROFILE_CPU] = "profile",     [PROFILE_WALL] = "wall",
        [PROFILE_THREADS] = "threads", [PROFILE_THREADCREATE] = "threadcreate",
        [PROFILE_HEAP] = "heap",       [PROFILE_MUTEX] = "mutex",
        [PROFILE_BLOCK] = "block"};
    enum profile_kind kind = 0;
    while (strcmp(name, names[kind]) != 0)
        if (++kind == PROFILE_KIND_COUNT)
            return -ENOENT;
    if (milliseconds > MILLISECONDS_MAX ||
        (kind != PROFILE_CPU && (milliseconds > 0) != (kind == PROFILE_WALL)))
        return -EINVAL;
    *query = (struct profile_query){.kind = kind, .duration_ns = milliseconds * MILLISECOND_NS};
    if (kind == PROFILE_CPU && milliseconds == 0) {
        query->to_unix_ns = clock_ns(CLOCK_REALTIME);
        query->until_now = true;
        query->from_unix_ns = query->to_unix_ns - history_ns;
    }
    return 0;
}

int export_render(const struct web_module *module, const struct profile_service *service,
                  const struct snapshot *snapshot, struct buffer *bytes)
{
    CLEANUP(close_fd) const int fd = memfd_create("profile", MFD_CLOEXEC);
    const int error = fd < 0 ? -errno : module->write_profile(service, snapshot, fd);
    if (error < 0)
        return error;
    const off_t size = lseek(fd, 0, SEEK_CUR);
    void *const room = buffer_extend(bytes, (size_t)size);
    return room && pread(fd, room, (size_t)size, 0) == size ? 0 : -ENOMEM;
}
