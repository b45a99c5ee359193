#include "daemon/output/profile_file.h"

#include "collector/base/clock.h"
#include "daemon/download/client.h"
#include "daemon/output/saved_page.h"
#include "daemon/output/summary.h"
#include "proto/debug_files.h"
#include "proto/merge.h"
#include "proto/render.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { DOWNLOAD_WAIT_SECONDS = 60, SILENT_WAIT_SECONDS = 1 };

enum file_format file_format_of(const char *path)
{
    const char *const extension = strrchr(path, '.');
    if (extension && strcasecmp(extension, ".html") == 0)
        return FILE_HTML;
    return extension && strcasecmp(extension, ".folded") == 0 ? FILE_FOLDED : FILE_PPROF;
}

static int wrap_in_page(const struct profile_file *file, struct output *output)
{
    const bool is_peak = strcmp(file->type->name, "heap") == 0;
    const struct saved_page page = {
        .name = file->name,
        .pid = file->pid,
        .type = file->type,
        .description = is_peak ? "Memory in use at its peak, by where it was allocated"
                               : file->type->description,
        .profile = &output->bytes};
    struct output html = {0};
    saved_page_write(&page, &html);
    output_free(output);
    *output = html;
    return html.error;
}

/* A file need not fit a scraper's limits, unless it is too large to be made at all. */
static int render(const struct profile_file *file, const struct snapshot *snapshot,
                  struct symbolizer *symbolizer, int fd)
{
    struct render_job job = {
        .options = {.type = file->type,
                    .format = file->format == FILE_FOLDED ? FORMAT_FOLDED : FORMAT_PPROF,
                    .value_index = file->type->default_value,
                    .full = true},
        .snapshot = snapshot,
        .symbolizer = symbolizer,
        .deadline_ns = INT64_MAX};
    struct rendering rendering = {0};
    int error = render_profile(&job, &rendering);
    job.options.full = false;
    if (error == -EFBIG)
        error = render_profile(&job, &rendering);
    if (error == 0 && file->format == FILE_HTML)
        error = wrap_in_page(file, &rendering.output);
    if (error == 0)
        error = buffer_write(&rendering.output.bytes, fd);
    output_free(&rendering.output);
    return error;
}

static int summarize(const struct profile_type *type, const struct snapshot *snapshot,
                     struct symbolizer *symbolizer, struct output *summary)
{
    CLEANUP(snapshot_free) struct snapshot merged = {0};
    CLEANUP(names_free) struct names names = {0};
    const struct merge_rules rules = {.value_count = type->windowed ? 1 : type->value_count};
    if (snapshot_merge(snapshot, NULL, rules, &merged) < 0 || names_collect(&names, &merged) < 0)
        return -ENOMEM;
    names_resolve(&names, symbolizer, INT64_MAX, INT64_MAX);
    if (debug_files_complete(&names, symbolizer, INT64_MAX, &merged) < 0)
        return -ENOMEM;
    summary_write(&names, type, summary);
    return summary->error;
}

/* Looking up the names is what requests the debug files that are missing. */
static void request_debug_files(const struct snapshot *snapshot, struct symbolizer *symbolizer)
{
    CLEANUP(names_free) struct names names = {0};
    symbolizer_check_cache(symbolizer);
    if (names_collect(&names, snapshot) == 0)
        names_resolve(&names, symbolizer, INT64_MAX, INT64_MAX);
}

/* In two rounds, since only a debug file tells which supplement it needs. */
static void await_debug_files(const struct snapshot *snapshot, struct symbolizer *symbolizer)
{
    int64_t left_ns = DOWNLOAD_WAIT_SECONDS * SECOND_NS;
    bool has_told = false;
    for (int round = 0; round < 2; round++) {
        request_debug_files(snapshot, symbolizer);
        const int64_t start_ns = monotonic_ns();
        if (!has_told && !downloads_await(start_ns + SILENT_WAIT_SECONDS * SECOND_NS)) {
            (void)fprintf(stderr, "pprofd: waiting up to %d s for debug files to download\n",
                          DOWNLOAD_WAIT_SECONDS);
            has_told = true;
        }
        if (!downloads_await(start_ns + left_ns))
            return;
        left_ns -= monotonic_ns() - start_ns;
    }
}

int profile_file_write(const struct profile_file *file, const struct profile_service *service,
                       const struct snapshot *snapshot, int fd, struct output *summary)
{
    struct symbolizer *const symbolizer = symbolizer_new(service->open_module, service->context);
    if (symbolizer && downloads_are_on())
        await_debug_files(snapshot, symbolizer);
    int error = symbolizer ? render(file, snapshot, symbolizer, fd) : -ENOMEM;
    if (error == 0)
        error = summarize(file->type, snapshot, symbolizer, summary);
    symbolizer_free(symbolizer);
    return error;
}
