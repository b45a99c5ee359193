#include "daemon/open/file_service.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "daemon/serve/past_service.h"
#include "proto/address_names.h"
#include "proto/names.h"

#include <errno.h>
#include <string.h>

/* Each has finished as soon as it has begun. */
struct file_request {
    pid_t pid;
};

static int begin(void *context, const struct profile_query *query, struct profile_request **request,
                 struct reason *why)
{
    (void)context;
    if (query->from_unix_ns != 0 || query->to_unix_ns != 0)
        return explain(why, -ERANGE, "a file holds one profile: leave out from and to");
    struct file_request *const made = malloc(sizeof *made);
    if (!made)
        return -ENOMEM;
    made->pid = query->pid;
    *request = (struct profile_request *)made;
    return 0;
}

static int copy_buffer(struct buffer *to, const struct buffer *from)
{
    return buffer_append(to, from->data, from->size);
}

static int take(void *context, struct profile_request *request, struct snapshot *snapshot)
{
    struct file_service *const service = context;
    const struct snapshot *const whole = &service->file.snapshot;
    const pid_t pid = ((const struct file_request *)request)->pid;
    *snapshot = (struct snapshot){.kind = whole->kind,
                                  .time_unix_ns = whole->time_unix_ns,
                                  .duration_ns = whole->duration_ns,
                                  .period = whole->period,
                                  .names = &service->lent_names};
    if (copy_buffer(&snapshot->nodes, &whole->nodes) < 0 ||
        copy_buffer(&snapshot->modules, &whole->modules) < 0 ||
        copy_buffer(&snapshot->text, &whole->text) < 0 ||
        copy_buffer(&snapshot->comments, &whole->comments) < 0)
        return -ENOMEM;
    const struct snapshot_sample *const samples = whole->samples.data;
    for (size_t i = 0; i < BUFFER_COUNT(&whole->samples, struct snapshot_sample); i++)
        if ((pid == 0 || samples[i].pid == pid) && snapshot_add_sample(snapshot, &samples[i]) < 0)
            return -ENOMEM;
    if (pid != 0 && snapshot->samples.size == 0 &&
        snapshot_add_comment(snapshot, "there are no samples from a process %d", pid) < 0)
        return -ENOMEM;
    return 0;
}

static int peek(void *context, struct profile_request *request, struct snapshot *snapshot)
{
    (void)context, (void)request, (void)snapshot;
    return -EAGAIN;
}

static void end(void *context, struct profile_request *request)
{
    (void)context;
    free(request);
}

static int read_timeline(void *context, const struct timeline_query *query,
                         struct timeline *timeline)
{
    (void)query;
    const struct file_service *const service = context;
    timeline->start_unix_ns = timeline->oldest_unix_ns =
        MAXIMUM(service->file.snapshot.time_unix_ns, 0);
    timeline->step_ns = SECOND_NS;
    return 0;
}

static void find_name(const struct snapshot_names *lent, const struct module_info *module,
                      uint64_t offset, struct symbol *symbol)
{
    const struct file_service *const service =
        (const void *)((const char *)lent - offsetof(struct file_service, lent_names));
    const struct snapshot_names *const names = service->file.snapshot.names;
    names->find(names, module, offset, symbol);
}

static void keep_names(struct snapshot_names *lent)
{
    (void)lent;
}

/* The page opens on the first, and knows `goroutine` as `threads`. */
static void list_types(struct file_service *service)
{
    const char *const own = service->file.type.name;
    const char *const first = strcmp(own, "goroutine") == 0 ? "threads" : own;
    size_t count = 0;
    for (size_t i = 0; i < PROFILE_TYPE_COUNT; i++) {
        struct profile_type type;
        if (!pprof_file_type_as(&service->file, &profile_types[i], &type))
            continue;
        const size_t place = strcmp(type.name, first) == 0 ? 0 : count;
        service->types[count++] = service->types[place];
        service->types[place] = type;
        service->service.kinds |= 1U << type.kind;
    }
}

int file_service_open(struct file_service *service, const char *path, struct reason *why)
{
    *service = (struct file_service){.service = {.context = service,
                                                 .types = service->types,
                                                 .begin = begin,
                                                 .take = take,
                                                 .peek = peek,
                                                 .end = end,
                                                 .read_timeline = read_timeline},
                                     .lent_names = {find_name, keep_names}};
    int error = past_service_open(&service->service);
    if (error < 0)
        return explain_errno(why, error, "cannot make an eventfd");
    error = pprof_file_read(path, &service->file, why);
    if (error == 0)
        list_types(service);
    return error;
}

int file_service_offer_names(void *context, struct address_names *addresses, struct reason *why)
{
    const struct snapshot *const snapshot = &((const struct file_service *)context)->file.snapshot;
    CLEANUP(names_free) struct names names = {.known = snapshot->names};
    if (names_collect(&names, snapshot) < 0)
        return explain_errno(why, -ENOMEM, "cannot look up the addresses");
    names_resolve(&names, NULL, INT64_MAX, INT64_MAX);
    const struct location *const locations = names.locations.data;
    const struct mapping *const mappings = names.mappings.data;
    for (size_t i = 0; i < BUFFER_COUNT(&names.locations, struct location); i++) {
        const struct module_info *const module = mappings[locations[i].mapping].module;
        const char *const name = locations[i].symbol.lines[locations[i].symbol.count - 1].name;
        /* As it is served and as the file has it, which differ if two mappings overlap. */
        address_names_offer(addresses, locations[i].address, name);
        if (module)
            address_names_offer(addresses, frame_offset(locations[i].frame) + module->bias, name);
    }
    return 0;
}

void file_service_close(struct file_service *service)
{
    close_fd(&service->service.ready_fd);
    pprof_file_free(&service->file);
}
