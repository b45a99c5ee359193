/* Go's table of functions, in any file that a host maps: a function holds the address that it was
 * found by, its rows follow one another within it, and its names are whole strings. */
#include "collector/runtime/go/names.h"
#include "collector/runtime/go/table.h"

#include <assert.h>
#include <string.h>
#include <sys/mman.h>

enum { FUNCTIONS_MAX = 8, ROWS_MAX = 8, FRAMES_MAX = 4 };

static void check_names(void *names, int fd, uint64_t address)
{
    struct file_frame frames[FRAMES_MAX];
    const size_t count = go_namer.find(names, fd, address, frames, COUNT_OF(frames));
    assert(count <= COUNT_OF(frames));
    for (size_t i = 0; i < count; i++)
        assert(strlen(frames[i].name) > 0 && (!frames[i].file || strlen(frames[i].file) > 0));
}

/* `names` may be null. */
static void check_rows(struct go_table *table, const struct go_function *function, uint32_t which,
                       void *names)
{
    uint64_t limit = function->entry;
    struct go_values values = go_values_begin(table, function, which);
    for (size_t row = 0; row < ROWS_MAX && go_values_next(&values); row++, limit = values.limit) {
        assert(values.start == limit && values.limit <= function->limit);
        struct go_function found;
        if (go_function_at(table, values.start, &found))
            assert(found.entry <= values.start && values.start < found.limit);
        if (names)
            check_names(names, table->file.fd, values.start);
    }
}

static void check_functions(struct go_table *table, void *names)
{
    struct go_function function;
    char name[16];
    for (uint64_t i = 0; i < FUNCTIONS_MAX && go_function_by_index(table, i, &function); i++) {
        if (go_function_name(table, function.name, name, sizeof name))
            assert(strlen(name) > 0 && strlen(name) < sizeof name);
        check_rows(table, &function, function.frame_sizes, names);
        check_rows(table, &function, function.inlined_indexes, names);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(close_fd) const int fd = memfd_create("module", MFD_CLOEXEC);
    const ssize_t written = write(fd, data, size);
    struct go_table *const table = calloc(1, sizeof *table);
    void *const names = calloc(1, go_namer.state_size);
    assert(written == (ssize_t)size && table && names);

    go_namer.recognizes(fd);
    const bool has_table =
        go_file_open(&table->file, fd, 0) && go_table_open(table, go_table_find(&table->file));
    const bool has_names = go_namer.open(names, fd, 0);
    assert(has_table || !has_names);
    if (has_table)
        check_functions(table, has_names ? names : NULL);
    free(names);
    free(table);
    return 0;
}
