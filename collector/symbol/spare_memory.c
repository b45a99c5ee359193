#include "collector/symbol/spare_memory.h"

#include "collector/base/proc.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define UNLIMITED UINT64_MAX
/* Version 1 writes "no limit" as a number close to INT64_MAX. */
#define CGROUP_LIMIT_MAX (UINT64_C(1) << 62)

/* With nothing to say how much of a limit is in use, this part of it is taken to be free. */
enum { UNMEASURED_DIVISOR = 16 };

struct cgroup_version {
    const char *file_system;
    const char *controller; /* in /proc/self/cgroup and the mount's options; empty for none */
    const char *limits[2];
    const char *usage;
    /* In memory.stat. The page cache counts as used, but gives way on demand. */
    const char *cache[2];
    const char *inherited_limit;
};

static const struct cgroup_version versions[] = {
    {"cgroup",
     "memory",
     {"memory.limit_in_bytes"},
     "memory.usage_in_bytes",
     {"total_inactive_file", "total_active_file"},
     "hierarchical_memory_limit"},
    {"cgroup2",
     "",
     {"memory.max", "memory.high"},
     "memory.current",
     {"inactive_file", "active_file"},
     NULL},
};

struct cgroup_figures {
    bool seen;
    uint64_t limit;
    uint64_t spare;
};

static uint64_t left_of(uint64_t limit, uint64_t used)
{
    return limit - MINIMUM(limit, used);
}

static uint64_t number_in(const char *text, uint64_t otherwise)
{
    return text && *text >= '0' && *text <= '9' ? strtoull(text, NULL, 10) : otherwise;
}

static uint64_t file_number(int directory, const char *name, uint64_t otherwise)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    return name && proc_read(directory, &text, "%s", name) == 0 ? number_in(text.data, otherwise)
                                                                : otherwise;
}

/* From lines of "NAME NUMBER". */
static uint64_t statistic(const char *text, const char *name, uint64_t otherwise)
{
    for (const char *line = text; line && name; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (strncmp(line, name, strlen(name)) == 0 && line[strlen(name)] == ' ')
            return number_in(line + strlen(name) + 1, otherwise);
    }
    return otherwise;
}

static void read_level(const struct cgroup_version *version, const char *path,
                       struct cgroup_figures *figures)
{
    CLEANUP(close_fd) const int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    const uint64_t usage = file_number(directory, version->usage, UNLIMITED);
    if (usage == UNLIMITED)
        return;
    figures->seen = true;
    CLEANUP(buffer_free) struct buffer text = {0};
    const char *const statistics = proc_read(directory, &text, "memory.stat") == 0 ? text.data : "";
    uint64_t limit = statistic(statistics, version->inherited_limit, UNLIMITED), cache = 0;
    for (size_t i = 0; i < COUNT_OF(version->limits); i++) {
        const uint64_t another = file_number(directory, version->limits[i], UNLIMITED);
        limit = MINIMUM(limit, another);
    }
    for (size_t i = 0; i < COUNT_OF(version->cache); i++)
        cache += statistic(statistics, version->cache[i], 0);
    if (limit >= CGROUP_LIMIT_MAX)
        return;
    figures->limit = MINIMUM(figures->limit, limit);
    figures->spare = MINIMUM(figures->spare, left_of(limit, left_of(usage, cache)));
}

static bool list_has(char *list, const char *item)
{
    for (const char *each; (each = strsep(&list, ","));)
        if (strcmp(each, item) == 0)
            return true;
    return false;
}

/* Lines are "ID:CONTROLLERS:PATH". Cuts the text in place. */
static const char *find_group(char *text, const struct cgroup_version *version)
{
    for (char *line; (line = strsep(&text, "\n"));) {
        strsep(&line, ":");
        char *const controllers = strsep(&line, ":");
        if (line && list_has(controllers, version->controller))
            return line;
    }
    return NULL;
}

/* mountinfo writes a space, and a few other bytes, as "\040". */
static char *unescape(char *text)
{
    char *to = text;
    for (const char *from = text; *from; to++) {
        const bool escaped = from[0] == '\\' && strspn(from + 1, "01234567") >= 3;
        *to =
            (char)(escaped ? (from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0') : *from);
        from += escaped ? 4 : 1;
    }
    *to = '\0';
    return text;
}

/* A line of mountinfo is "ID PARENT DEVICE ROOT POINT ... - TYPE SOURCE OPTIONS". If the mount has
 * the group, reads it and each one above it. */
static void read_mount(char *line, const struct cgroup_version *version, const char *group,
                       struct cgroup_figures *figures)
{
    char *tail = strstr(line, " - "), *fields[5];
    if (!tail)
        return;
    *tail = '\0';
    tail += strlen(" - ");
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = strsep(&line, " ");
    const char *const type = strsep(&tail, " ");
    strsep(&tail, " ");
    if (!fields[4] || strcmp(type, version->file_system) != 0 ||
        (version->controller[0] && !list_has(tail, version->controller)))
        return;
    const char *const root = unescape(fields[3]), *const point = unescape(fields[4]);
    const size_t shared = strcmp(root, "/") == 0 ? 0 : strlen(root);
    char path[PATH_MAX];
    if (strncmp(group, root, shared) != 0 || (group[shared] != '/' && group[shared] != '\0') ||
        snprintf(path, sizeof path, "%s%s", point, strcmp(group, "/") ? group + shared : "") >=
            PATH_MAX)
        return;
    for (char *end = strchr(path, '\0'); end && end >= path + strlen(point);
         end = strrchr(path, '/')) {
        *end = '\0';
        read_level(version, path, figures);
    }
}

static struct cgroup_figures read_cgroups(struct memory_gauge *gauge)
{
    struct cgroup_figures figures = {.limit = UNLIMITED, .spare = UNLIMITED};
    CLEANUP(buffer_free) struct buffer groups = {0};
    CLEANUP(buffer_free) struct buffer mounts = {0};
    for (size_t i = 0; i < COUNT_OF(versions) && !figures.seen; i++) {
        const char *const group = proc_read(gauge->proc, &groups, "thread-self/cgroup") == 0
                                      ? find_group(groups.data, &versions[i])
                                      : NULL;
        char *text = group && proc_read(gauge->proc, &mounts, "thread-self/mountinfo") == 0
                         ? mounts.data
                         : NULL;
        for (char *line; !figures.seen && (line = strsep(&text, "\n"));)
            read_mount(line, &versions[i], group, &figures);
    }
    if (figures.seen)
        gauge->cgroup_limit = figures.limit == UNLIMITED ? 0 : figures.limit;
    return figures;
}

/* `field` gives the use in KiB. */
static uint64_t left_under(uint64_t limit, const char *status, const char *field)
{
    const uint64_t kib = number_in(proc_field(status, field), UNLIMITED);
    return kib == UNLIMITED ? limit / UNMEASURED_DIVISOR : left_of(limit, kib * KIB);
}

static uint64_t left_under_rlimit(int resource, const char *status, const char *field)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY
               ? left_under(limit.rlim_cur, status, field)
               : UNLIMITED;
}

static uint64_t machine_spare(int proc)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const uint64_t kib = proc_read(proc, &text, "meminfo") == 0
                             ? number_in(proc_field(text.data, "MemAvailable"), UNLIMITED)
                             : UNLIMITED;
    return kib == UNLIMITED ? UNLIMITED : kib * KIB;
}

struct memory_gauge memory_gauge_make(int proc)
{
    struct memory_gauge gauge = {.proc = proc};
    read_cgroups(&gauge);
    return gauge;
}

uint64_t memory_gauge_spare(struct memory_gauge *gauge)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const char *const status =
        proc_read(gauge->proc, &text, "thread-self/status") == 0 ? text.data : "";
    const struct cgroup_figures cgroup = read_cgroups(gauge);
    const uint64_t spares[] = {
        left_under_rlimit(RLIMIT_AS, status, "VmSize"),
        left_under_rlimit(RLIMIT_DATA, status, "VmData"),
        cgroup.seen || !gauge->cgroup_limit ? cgroup.spare
                                            : left_under(gauge->cgroup_limit, status, "RssAnon"),
        machine_spare(gauge->proc),
    };
    uint64_t least = UNLIMITED;
    for (size_t i = 0; i < COUNT_OF(spares); i++)
        least = MINIMUM(least, spares[i]);
    return least;
}
