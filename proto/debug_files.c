#include "proto/debug_files.h"

#include "collector/symbol/renaming.h"
#include "proto/output.h"

#include <errno.h>
#include <string.h>

enum { LISTED_PATHS_MAX = 3, LISTED_PATH_BYTES_MAX = 96, COMMANDS_MAX = 16 };

/* How each comment begins. */
static const char *const causes[] = {
    [DOWNLOAD_NOT_ASKED] = "Debug files are missing",
    [DOWNLOAD_UNDER_WAY] = "Debug files are still being downloaded",
    [DOWNLOAD_NOT_FOUND] = "Debug files are missing, and no debuginfod server has them",
    [DOWNLOAD_FAILED] = "Debug files could not be downloaded",
};

/* A module whose debug file, or supplement, is missing. */
struct gap {
    const struct module_info *module;
    struct build_id id;
    struct download_status status;
    size_t locations; /* that the comment counts */
};

static struct download_status status_of(const struct missing_file *missing)
{
    const struct download_status status = debug_cache_download_status(&missing->id);
    if (status.state != DOWNLOAD_DONE)
        return status;
    /* Either it came too late for this profile, or it is not the file that was asked for. */
    return debug_cache_stamp(&missing->id) != missing->stamp
               ? (struct download_status){.state = DOWNLOAD_UNDER_WAY}
               : (struct download_status){DOWNLOAD_FAILED, -ENOEXEC};
}

static bool lacks_name(const struct symbol *symbol)
{
    return symbol_is_unnamed(symbol) || symbol->shortfall == SHORTFALL_NO_SUPPLEMENT;
}

/* A lack of lines alone is told only while it is about to pass. So is the vDSO's of names: nearly
 * every program has it, and it is known by its callers. */
static int add_gap(const struct module_info *module, const struct missing_file *missing,
                   const struct location *locations, size_t count, struct buffer *gaps)
{
    if (missing->id.size == 0)
        return 0;
    struct gap gap = {module, missing->id, status_of(missing), 0};
    for (size_t i = 0; i < count; i++) {
        const struct symbol *const symbol = &locations[i].symbol;
        if (gap.status.state == DOWNLOAD_UNDER_WAY)
            gap.locations += symbol_may_improve(symbol);
        else if (strcmp(module->path, "[vdso]") != 0)
            gap.locations += lacks_name(symbol);
    }
    return gap.locations > 0 ? buffer_append(gaps, &gap, sizeof gap) : 0;
}

/* A module that was named with its DWARF has a few functions without lines too, such as _start. */
static bool needs_debug_file(const struct location *locations, size_t count)
{
    bool had_dwarf = false;
    for (size_t i = 0; i < count; i++) {
        if (lacks_name(&locations[i].symbol))
            return true;
        had_dwarf |= symbol_has_source(&locations[i].symbol);
    }
    return !had_dwarf;
}

static struct missing_file rename_locations(struct names *names, const struct module_info *module,
                                            struct location *locations, size_t count,
                                            struct symbolizer *symbolizer, int64_t deadline_ns)
{
    struct renaming renaming = {0};
    bool has_begun = false;
    for (size_t i = 0; i < count; i++) {
        struct symbol *const symbol = &locations[i].symbol;
        if (!symbol_may_improve(symbol))
            continue;
        if (!has_begun)
            renaming_begin(&renaming, module, needs_debug_file(locations, count));
        has_begun = true;
        names->shortfalls[symbol->shortfall]--;
        renaming_apply(&renaming, symbolizer, frame_offset(locations[i].frame), deadline_ns,
                       symbol);
        names->shortfalls[symbol->shortfall]++;
    }
    return renaming.missing;
}

/* The largest first. */
static int compare_gaps(const void *left, const void *right)
{
    const struct gap *const a = left, *const b = right;
    if (a->status.state != b->status.state)
        return a->status.state < b->status.state ? -1 : 1;
    if (a->locations != b->locations)
        return a->locations > b->locations ? -1 : 1;
    return (a->module > b->module) - (a->module < b->module);
}

static void write_paths(const struct gap *gaps, size_t count, struct output *output)
{
    for (size_t i = 0; i < MINIMUM(count, (size_t)LISTED_PATHS_MAX); i++) {
        const char *const path = gaps[i].module->path;
        const size_t length = strlen(path);
        output_format(output, "%s%s", i > 0 ? ", " : "",
                      path + length - MINIMUM(length, (size_t)LISTED_PATH_BYTES_MAX));
    }
    if (count > LISTED_PATHS_MAX)
        output_format(output, " and %zu more", count - LISTED_PATHS_MAX);
}

/* As one word for a shell. A comment cannot hold every byte, so the others are left to printf. */
static void write_quoted(const char *text, struct output *output)
{
    output_string(output, "'");
    for (; *text; text++) {
        const unsigned char byte = (unsigned char)*text;
        if (byte == '\'' || byte == '\\')
            output_format(output, "'\\%c'", byte);
        else if (byte < ' ' || byte > '~')
            output_format(output, "'\"$(printf '\\%03o')\"'", byte);
        else
            output_bytes(output, text, 1);
    }
    output_string(output, "'");
}

/* It ends the comment, and has nothing of the host's but the quoted folder and hexadecimal ids. */
static void write_command(const struct gap *gaps, size_t count, struct output *output)
{
    const char *const folder = debug_cache_folder();
    /* A shell would drop a newline from printf's output. */
    if (!folder[0] || strchr(folder, '\n'))
        return;
    output_string(output, ". To fetch them, run this as the profiler's user, with DEBUGINFOD_URLS "
                          "set: (export DEBUGINFOD_CACHE_PATH=");
    write_quoted(folder, output);
    for (size_t i = 0; i < MINIMUM(count, (size_t)COMMANDS_MAX); i++) {
        char digits[BUILD_ID_TEXT_MAX];
        build_id_format(gaps[i].id.bytes, gaps[i].id.size, digits);
        output_format(output, "; debuginfod-find debuginfo %s", digits);
    }
    output_string(output, ")");
}

static const char *describe_failure(int error)
{
    if (error == -ENOEXEC)
        return "a server sent the wrong file";
    return error == -ETIME ? "a server was too slow" : strerror(-error);
}

/* For gaps of one state. */
static int add_comment(const struct gap *gaps, size_t count, size_t all_locations,
                       struct snapshot *snapshot)
{
    const enum download_state state = gaps->status.state;
    size_t locations = 0;
    for (size_t i = 0; i < count; i++)
        locations += gaps[i].locations;
    CLEANUP(output_free) struct output comment = {0};
    output_string(&comment, causes[state]);
    if (state == DOWNLOAD_FAILED)
        output_format(&comment, " (%s)", describe_failure(gaps->status.error));
    output_format(&comment, ": %zu of %zu locations %s. They are in ", locations, all_locations,
                  state == DOWNLOAD_UNDER_WAY ? "may yet get names, inlined frames, files or lines"
                                              : "lack a name");
    write_paths(gaps, count, &comment);
    if (state == DOWNLOAD_NOT_ASKED)
        write_command(gaps, count, &comment);
    output_bytes(&comment, "", 1);
    return comment.error < 0
               ? comment.error
               : buffer_append(&snapshot->comments, comment.bytes.data, comment.bytes.size);
}

static int add_comments(struct buffer *all, size_t all_locations, struct snapshot *snapshot)
{
    struct gap *const gaps = all->data;
    const size_t count = BUFFER_COUNT(all, struct gap);
    if (count > 0)
        qsort(gaps, count, sizeof *gaps, compare_gaps);
    int error = 0;
    for (size_t first = 0, end = 0; first < count && error == 0; first = end) {
        while (end < count && gaps[end].status.state == gaps[first].status.state)
            end++;
        error = add_comment(gaps + first, end - first, all_locations, snapshot);
    }
    return error;
}

int debug_files_complete(struct names *names, struct symbolizer *symbolizer, int64_t deadline_ns,
                         struct snapshot *snapshot)
{
    struct location *const locations = names->locations.data;
    const struct mapping *const mappings = names->mappings.data;
    CLEANUP(buffer_free) struct buffer gaps = {0};
    int error = 0;
    for (size_t first = 0, end = 0; first < names->resolved && error == 0; first = end) {
        while (end < names->resolved && locations[end].mapping == locations[first].mapping)
            end++;
        const struct module_info *const module = mappings[locations[first].mapping].module;
        if (!module)
            continue;
        const struct missing_file missing =
            names->known ? rename_locations(names, module, locations + first, end - first,
                                            symbolizer, deadline_ns)
                         : symbolizer_missing_file(symbolizer, module);
        error = add_gap(module, &missing, locations + first, end - first, &gaps);
    }
    symbolizer_close_files(symbolizer);
    return error < 0 ? error : add_comments(&gaps, names->resolved, snapshot);
}

static bool is_about_debug_files(const char *comment)
{
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (strncmp(comment, causes[i], strlen(causes[i])) == 0)
            return true;
    return false;
}

void debug_files_drop_comments(struct snapshot *snapshot)
{
    for (size_t offset = 0; offset < snapshot->comments.size;) {
        const char *const comment = (const char *)snapshot->comments.data + offset;
        const size_t size = strlen(comment) + 1;
        if (is_about_debug_files(comment))
            buffer_remove(&snapshot->comments, offset, size);
        else
            offset += size;
    }
}
