/* The service that made_up_service.h describes. A timerfd stands in for the eventfd. */
#include "tests/unit/support/made_up_service.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/timerfd.h>

struct profile_request {
    struct profile_query query;
    int64_t end_ns;
};

static const char *next_text(char **fields)
{
    char *const text = strsep(fields, "\t");
    for (char *bar = text; bar && (bar = strchr(bar, '|'));)
        *bar = '\n';
    return text ? text : "";
}

static uint64_t next_number(char **fields)
{
    return strtoull(next_text(fields), NULL, 0);
}

static frame_t read_frame(struct snapshot *snapshot, const char *text)
{
    if (*text != '@' && *text != '!')
        return frame_make(FRAME_TEXT, (uint64_t)snapshot_add_text(snapshot, text));
    char *rest;
    const uint32_t number = (uint32_t)strtoul(text + 1, &rest, 0);
    return *text == '!' ? frame_make(FRAME_MARKER, number)
                        : frame_make(FRAME_FIRST_MODULE + number, strtoull(rest, NULL, 0));
}

static void read_sample(struct snapshot *snapshot, char *fields)
{
    struct snapshot_sample sample = {.node = SNAPSHOT_NO_NODE};
    sample.pid = (int32_t)next_number(&fields);
    sample.key = next_number(&fields);
    for (size_t i = 0; i < SAMPLE_VALUES; i++)
        sample.values[i] = (int64_t)next_number(&fields);
    sample.thread = (uint32_t)snapshot_add_text(snapshot, next_text(&fields));
    sample.labels = (uint32_t)snapshot_add_text(snapshot, next_text(&fields));
    while (fields)
        sample.node =
            snapshot_add_node(snapshot, read_frame(snapshot, next_text(&fields)), sample.node);
    snapshot_add_sample(snapshot, &sample);
}

static void read_module(struct snapshot *snapshot, char *fields)
{
    struct module_info module = {.kind = MODULE_ELF};
    module.serial = next_number(&fields);
    module.start = next_number(&fields);
    module.limit = next_number(&fields);
    module.bias = next_number(&fields);
    (void)snprintf(module.path, sizeof module.path, "%s", next_text(&fields));
    snapshot_add_module(snapshot, &module);
}

static int read_snapshot(struct made_up_service *made_up, struct snapshot *snapshot)
{
    FILE *const file = fopen(made_up->path, "re");
    if (!file)
        return -errno;
    CLEANUP(free_pointer) char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        char *fields = line;
        line[strcspn(line, "\n")] = '\0';
        const char *const word = next_text(&fields);
        if (strcmp(word, "sample") == 0)
            read_sample(snapshot, fields);
        else if (strcmp(word, "module") == 0)
            read_module(snapshot, fields);
        else if (strcmp(word, "comment") == 0)
            snapshot_add_comment(snapshot, "%s", next_text(&fields));
        else if (strcmp(word, "delay") == 0)
            made_up->delay_ms = (int)next_number(&fields);
    }
    return fclose(file);
}

/* For the request that ends first. */
static void set_timer(const struct made_up_service *made_up)
{
    int64_t next_ns = INT64_MAX;
    for (size_t i = 0; i < OPEN_REQUESTS_MAX; i++)
        if (made_up->requests[i])
            next_ns = MINIMUM(next_ns, made_up->requests[i]->end_ns);
    if (next_ns != INT64_MAX)
        timerfd_settime(made_up->service.ready_fd, TFD_TIMER_ABSTIME,
                        &(struct itimerspec){.it_value = timespec_from_ns(next_ns)}, NULL);
}

static int begin(void *context, const struct profile_query *query, struct profile_request **request,
                 struct reason *why)
{
    struct made_up_service *const made_up = context;
    if (query->pid != 0)
        return explain(why, -ESRCH, "no process %d", query->pid);
    for (size_t i = 0; i < OPEN_REQUESTS_MAX; i++) {
        if (made_up->requests[i])
            continue;
        *request = made_up->requests[i] = malloc(sizeof **request);
        **request =
            (struct profile_request){*query, monotonic_ns() + query->delay_ns + query->duration_ns};
        made_up->open++;
        set_timer(made_up);
        return 0;
    }
    return -EBUSY;
}

static int peek(void *context, struct profile_request *request, struct snapshot *snapshot)
{
    snapshot->kind = request->query.kind;
    snapshot->time_unix_ns = clock_ns(CLOCK_REALTIME);
    snapshot->duration_ns = request->query.duration_ns;
    snapshot->period = MADE_UP_PERIOD;
    return read_snapshot(context, snapshot);
}

static int take(void *context, struct profile_request *request, struct snapshot *snapshot)
{
    if (monotonic_ns() >= request->end_ns)
        return peek(context, request, snapshot);
    set_timer(context);
    return -EAGAIN;
}

static void end(void *context, struct profile_request *request)
{
    struct made_up_service *const made_up = context;
    for (size_t i = 0; i < OPEN_REQUESTS_MAX; i++)
        if (made_up->requests[i] == request)
            made_up->requests[i] = NULL;
    free(request);
    made_up->open--;
}

/* The module with this serial, or at this address. */
static int find(void *context, uint64_t serial, uint64_t address, struct module_info *module)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    read_snapshot(context, &snapshot);
    const struct module_info *const modules = snapshot.modules.data;
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot.modules, struct module_info); i++) {
        if (modules[i].serial == serial ||
            (address >= modules[i].start && address < modules[i].limit)) {
            *module = modules[i];
            return 0;
        }
    }
    return -ENOENT;
}

static int open_module(void *context, uint64_t serial)
{
    struct module_info module;
    if (find(context, serial, 0, &module) < 0)
        return -ENOENT;
    const int delay_ms = ((struct made_up_service *)context)->delay_ms;
    const struct timespec delay = timespec_from_ns(delay_ms * MILLISECOND_NS);
    nanosleep(&delay, NULL);
    const int fd = open(module.path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 ? fd : -errno;
}

static int find_module(void *context, uint64_t address, struct module_info *module)
{
    return find(context, 0, address, module);
}

static void read_counters(void *context, struct counters *counters)
{
    counters->values[GAUGE_THREADS] = (uint64_t)((struct made_up_service *)context)->open;
    counters->values[COUNTER_SAMPLED_NS] = 1050 * MILLISECOND_NS;
}

static int read_timeline(void *context, const struct timeline_query *query,
                         struct timeline *timeline)
{
    (void)context;
    static const struct timeline_point points[] = {{.cpu_ns = 0}, {.cpu_ns = SECOND_NS}, {5, 7, 9}};
    static const struct run runs[] = {
        {7, RUN_SIGNALLED, 11, SECOND_NS, 2 * SECOND_NS, "ab", "old"},
        {.start_unix_ns = 3 * SECOND_NS, .end_unix_ns = 4 * SECOND_NS}};
    timeline->start_unix_ns = 1700000000 * SECOND_NS + 250 * MILLISECOND_NS;
    timeline->step_ns = query->step_ns ? query->step_ns : SECOND_NS;
    timeline->oldest_unix_ns = SECOND_NS;
    const int error = buffer_append(&timeline->runs, runs, sizeof runs);
    return error < 0 ? error : buffer_append(&timeline->points, points, sizeof points);
}

void made_up_service_open(struct made_up_service *made_up, const char *path)
{
    *made_up = (struct made_up_service){
        .service = {.context = made_up,
                    .kinds = (1U << PROFILE_KIND_COUNT) - 1,
                    .ready_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
                    .begin = begin,
                    .take = take,
                    .peek = peek,
                    .end = end,
                    .open_module = open_module,
                    .find_module = find_module,
                    .read_counters = read_counters,
                    .read_timeline = read_timeline},
        .path = path};
}

void made_up_service_close(struct made_up_service *made_up)
{
    close(made_up->service.ready_fd);
}
