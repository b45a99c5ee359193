#include "daemon/top/source.h"

#include "collector/base/explain.h"
#include "collector/base/parse.h"
#include "daemon/output/summary.h"
#include "daemon/top/from_server.h"
#include "daemon/top/from_store.h"
#include "proto/debug_files.h"
#include "proto/labels.h"
#include "proto/merge.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

enum source_kind source_kind_of(const char *name)
{
    struct stat status;
    if (stat(name, &status) == 0)
        return S_ISDIR(status.st_mode)    ? SOURCE_STORE
               : S_ISSOCK(status.st_mode) ? SOURCE_SERVER
                                          : SOURCE_FILE;
    int64_t port;
    const bool has_port_or_scheme = name[strcspn(name, ":/")] == ':';
    return has_port_or_scheme || strstr(name, "/debug/pprof") ||
                   parse_integer(name, 0, INT64_MAX, &port) == 0
               ? SOURCE_SERVER
               : SOURCE_FILE;
}

static int read_pprof(const struct top_request *request, struct source *source, struct reason *why)
{
    const bool is_file = source_kind_of(request->source) == SOURCE_FILE;
    const int error = is_file ? pprof_file_read(request->source, &source->file, why)
                              : read_from_server(request, &source->file, why);
    if (error < 0)
        return error;
    source->type = source->file.type;
    if (request->type && !pprof_file_type_as(&source->file, request->type, &source->type))
        return explain(why, -EINVAL, "%.200s holds \"%s\", and not \"%s\": leave out --profile",
                       is_file ? request->source : "the answer", source->type.name,
                       request->type->name);
    return 0;
}

static int open_no_module(void *context, uint64_t serial)
{
    (void)context, (void)serial;
    return -ENOENT;
}

static int complete_names(struct source *source)
{
    source->symbolizer = symbolizer_new(open_no_module, NULL);
    debug_files_drop_comments(&source->merged);
    return source->symbolizer ? debug_files_complete(&source->names, source->symbolizer, INT64_MAX,
                                                     &source->merged)
                              : -ENOMEM;
}

static int add_up(const struct snapshot *snapshot, bool is_from_server, struct source *source)
{
    const struct profile_type *const type = &source->type;
    const struct merge_rules rules = {.value_count = type->windowed ? 1 : type->value_count};
    source->names.known = snapshot->names;
    if (snapshot_merge(snapshot, NULL, rules, &source->merged) < 0 ||
        names_collect(&source->names, &source->merged) < 0)
        return -ENOMEM;
    names_resolve(&source->names, NULL, INT64_MAX, INT64_MAX);
    /* A server has its own debug files, and has said which it lacks. */
    if (!is_from_server && complete_names(source) < 0)
        return -ENOMEM;
    if (names_explain_shortfalls(&source->names, &source->merged) < 0)
        return -ENOMEM;
    return functions_add_up(&source->names, type, &source->functions);
}

/* As in `go tool pprof`, a difference's shares are of its base, unless that has nothing. */
static int take_shares_of_base(struct source *source)
{
    const struct snapshot *const snapshot = &source->file.snapshot;
    const struct snapshot_sample *const samples = snapshot->samples.data;
    double magnitude = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot->samples, struct snapshot_sample); i++)
        if (labels_mark_diff_base(snapshot_text(snapshot, samples[i].labels)))
            magnitude += fabs((double)samples[i].values[source->type.default_value]);
    if (magnitude == 0)
        return 0;
    source->functions.magnitude = magnitude;
    char amount[AMOUNT_MAX];
    amount_format(magnitude < (double)INT64_MAX ? (int64_t)magnitude : INT64_MAX,
                  source->type.values[source->type.default_value].unit, amount);
    return snapshot_add_comment(&source->merged,
                                "this is a difference; shares are of its base's total, %s", amount);
}

int source_read(const struct top_request *request, struct source *source, struct reason *why)
{
    const bool is_store = source_kind_of(request->source) == SOURCE_STORE;
    if (is_store)
        source->type = request->type ? *request->type : *profile_type_of_kind(PROFILE_CPU);
    int error = is_store ? read_from_store(request, &source->type, &source->stored, why)
                         : read_pprof(request, source, why);
    if (error < 0)
        return error;
    error = add_up(is_store ? &source->stored : &source->file.snapshot,
                   source_kind_of(request->source) == SOURCE_SERVER, source);
    if (error == 0 && source->type.has_diff_base)
        error = take_shares_of_base(source);
    return error < 0 ? explain_errno(why, error, "cannot add up the profile") : 0;
}

void source_free(struct source *source)
{
    functions_free(&source->functions);
    names_free(&source->names);
    symbolizer_free(source->symbolizer);
    snapshot_free(&source->merged);
    snapshot_free(&source->stored);
    pprof_file_free(&source->file);
}
