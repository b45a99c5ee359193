#include "tests/unit/support/made_up_news.h"

#include "collector/base/clock.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static uint64_t program(struct chunk *chunk)
{
    struct chunk_mapping mapping = {.start = 0x1000, .limit = 0x100000};
    mapping.path = chunk_intern_text(chunk, "/usr/bin/example");
    mapping.build_id = chunk_intern_text(chunk, "0123456789abcdef");
    return chunk_intern(chunk, CHUNK_MAPPINGS, &mapping);
}

void made_up_state(struct chunk *chunk, int64_t since, int64_t until, int64_t clock_offset_ms,
                   bool restates_live)
{
    struct chunk_state state = {since * 1000,       until * 1000,
                                clock_offset_ms,    restates_live,
                                .pid = MADE_UP_PID, .kinds = (1U << PROFILE_KIND_COUNT) - 1,
                                .hz = 100,          .heap_rate_bytes = 512 << 10};
    state.program = program(chunk);
    state.command = chunk_intern_text(chunk, "example --flag");
    chunk_append(chunk, CHUNK_STATES, &state);
}

static uint64_t line(struct chunk *chunk, const char *name, uint64_t inlined_in)
{
    struct chunk_line row = {.line = 12, .start_line = 10, .inlined_in = inlined_in};
    row.name = chunk_intern_text(chunk, name);
    row.file = chunk_intern_text(chunk, "example.c");
    return chunk_intern(chunk, CHUNK_LINES, &row);
}

static uint64_t node(struct chunk *chunk, const char *function, const char *inlined,
                     uint64_t caller)
{
    struct chunk_location location = {
        program(chunk), .address = 0x1000 + hash_bytes(function, strlen(function)) % 0xff000};
    location.line = line(chunk, function, 0);
    location.line = inlined ? line(chunk, inlined, location.line) : location.line;
    return chunk_intern(
        chunk, CHUNK_NODES,
        &(struct chunk_node){chunk_intern(chunk, CHUNK_LOCATIONS, &location), caller});
}

void made_up_entry(struct chunk *chunk, enum series series, const char *function, int64_t since,
                   int64_t seconds, int64_t value, int64_t other_value)
{
    struct chunk_site site = {.series = series};
    if (function) {
        site.node = node(chunk, function, "inlined", node(chunk, "main", NULL, 0));
        site.pid = MADE_UP_PID;
        site.thread = chunk_intern_text(chunk, "worker");
        site.labels =
            chunk_intern_text(chunk, series == SERIES_WALL ? "state=blocked in futex\n" : "");
    }
    chunk_append(
        chunk, CHUNK_ENTRIES,
        &(struct chunk_entry){
            chunk_intern(chunk, CHUNK_SITES, &site), since, seconds, {value, other_value}});
}

int64_t made_up_total(const struct chunk *chunk, enum series series, const char *function,
                      int value)
{
    int64_t total = 0;
    FOR_EACH_CHUNK_ENTRY (entry, chunk) {
        const struct chunk_site *const site = chunk_site_of(chunk, entry);
        const struct chunk_node *const leaf = chunk_row(chunk, CHUNK_NODES, site->node);
        const struct chunk_location *const location =
            chunk_row(chunk, CHUNK_LOCATIONS, leaf->location);
        const struct chunk_line *const inner = chunk_row(chunk, CHUNK_LINES, location->line);
        const struct chunk_line *const outer = chunk_row(chunk, CHUNK_LINES, inner->inlined_in);
        if (site->series == series && strcmp(chunk_text(chunk, outer->name), function) == 0)
            total += entry->values[value];
    }
    return total;
}

bool made_up_has_comment(const struct chunk *chunk, const char *part)
{
    FOR_EACH_CHUNK_ENTRY (entry, chunk) {
        const struct chunk_site *const site = chunk_site_of(chunk, entry);
        if (site->series == SERIES_COMMENT && strstr(chunk_text(chunk, site->labels), part))
            return true;
    }
    return false;
}

static void say(void *context, const char *text)
{
    struct made_up_store *const store = context;
    const size_t length = strlen(store->said);
    (void)snprintf(store->said + length, sizeof store->said - length, "%s\n", text);
}

void made_up_store_reopen(struct made_up_store *store, int64_t bytes_max, int64_t history_seconds)
{
    disk_close(store->disk);
    store->disk = disk_new(&(struct disk_config){store->directory, bytes_max,
                                                 history_seconds * SECOND_NS, say, store});
}

void made_up_store_open(struct made_up_store *store, int64_t bytes_max, int64_t history_seconds)
{
    *store = (struct made_up_store){.directory = "/tmp/pprofd-store-XXXXXX"};
    if (!mkdtemp(store->directory))
        abort();
    made_up_store_reopen(store, bytes_max, history_seconds);
}

static int64_t visit_files(const struct made_up_store *store, bool removes)
{
    DIR *const directory = opendir(store->directory);
    int64_t bytes = 0;
    struct stat status;
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        if (fstatat(dirfd(directory), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode))
            bytes += status.st_size;
        if (removes)
            unlinkat(dirfd(directory), entry->d_name, 0);
    }
    if (directory)
        closedir(directory);
    return bytes;
}

int64_t made_up_store_bytes(const struct made_up_store *store)
{
    return visit_files(store, false);
}

void made_up_store_remove(struct made_up_store *store)
{
    disk_close(store->disk);
    visit_files(store, true);
    rmdir(store->directory);
}
