#include "tests/unit/support/stored_profiles.h"

#include "collector/base/clock.h"
#include "proto/render.h"

enum { SERVICES_MAX = 2 };

static void read_profile(struct disk *disk, const struct stored_service *service,
                         struct profile_query query)
{
    CLEANUP(chunk_free) struct chunk chunk = {0};
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    struct reason why;
    if (disk_read_profile(disk, service, &query, &chunk, &why) < 0 ||
        stored_snapshot(&chunk, query.kind, &snapshot) < 0)
        return;
    const struct profile_type *const type = profile_type_of_kind(query.kind);
    const enum profile_format text = query.kind == PROFILE_THREADS ? FORMAT_THREAD_DUMP
                                     : type->windowed              ? FORMAT_FOLDED
                                                                   : FORMAT_GROUPED;
    for (int i = 0; i < 2; i++) {
        struct rendering rendering = {0};
        render_profile(
            &(struct render_job){{type, .format = i ? text : FORMAT_PPROF}, .snapshot = &snapshot},
            &rendering);
        output_free(&rendering.output);
    }
}

static void read_timeline(struct disk *disk, const struct stored_service *service,
                          struct timeline_query query)
{
    CLEANUP(timeline_free) struct timeline timeline = {0};
    struct reason why;
    disk_read_timeline(disk, service, &query, &timeline, &why);
}

static void read_arguments_and_names(struct disk *disk, const struct stored_service *service)
{
    CLEANUP(buffer_free) struct buffer command_line = {0};
    CLEANUP(address_names_free) struct address_names names = {.are_file_addresses = true};
    struct reason why;
    disk_read_command_line(disk, service, &command_line, &why);
    for (uint64_t address = 0; address < 0x4000; address += 16)
        address_names_want(&names, address);
    disk_name_addresses(disk, service, &names, &why);
}

void stored_profiles_read_all(struct disk *disk)
{
    CLEANUP(buffer_free) struct buffer list = {0};
    struct reason why;
    disk_list_services(disk, &list, &why);
    for (size_t i = 0;
         i < MINIMUM(BUFFER_COUNT(&list, struct stored_service), (size_t)SERVICES_MAX); i++) {
        const struct stored_service *const service = (const struct stored_service *)list.data + i;
        read_profile(disk, service,
                     (struct profile_query){PROFILE_CPU, .duration_ns = 60 * SECOND_NS});
        read_profile(disk, service, (struct profile_query){.kind = PROFILE_THREADS});
        read_profile(disk, service, (struct profile_query){.kind = PROFILE_HEAP});
        read_profile(
            disk, service,
            (struct profile_query){PROFILE_BLOCK, .from_unix_ns = 1, .to_unix_ns = INT64_MAX});
        read_timeline(disk, service, (struct timeline_query){0});
        read_timeline(disk, service, (struct timeline_query){.from_unix_ns = 1});
        read_arguments_and_names(disk, service);
    }
}
