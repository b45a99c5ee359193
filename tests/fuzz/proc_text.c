/* Text as /proc gives it: mappings and fields lie within the text, and a mapping that is written
 * out again reads back the same. */
#include "collector/base/proc.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void check_reads_back(const struct mapping *mapping)
{
    CLEANUP(free_pointer) char *line = NULL;
    const int length =
        asprintf(&line, "%" PRIx64 "-%" PRIx64 " %c-%cp %" PRIx64 " 08:01 %" PRIu64 "    %s%s",
                 mapping->start, mapping->limit, mapping->readable ? 'r' : '-',
                 mapping->executable ? 'x' : '-', mapping->offset, mapping->inode, mapping->path,
                 mapping->path[0] ? " (deleted)" : "");
    assert(length > 0);
    char *cursor = line;
    struct mapping again;
    const bool read = proc_next_mapping(&cursor, &again);
    assert(read && !cursor);
    assert(again.start == mapping->start && again.limit == mapping->limit);
    assert(again.offset == mapping->offset && again.inode == mapping->inode);
    assert(again.readable == mapping->readable && again.executable == mapping->executable);
    assert(strcmp(again.path, mapping->path) == 0);
}

static void check_field(const char *text, const char *name)
{
    char label[16];
    (void)snprintf(label, sizeof label, "\n%s:", name);
    const bool present = strstr(text, label) || strstr(text, label + 1) == text;
    const char *const value = proc_field(text, name);
    assert(present == (value != NULL));
    assert(!value || (value > text && value <= text + strlen(text)));
    assert(!value || (*value != ' ' && *value != '\t'));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(free_pointer) char *text = strndup((const char *)data, size);
    const char *const end = text + strlen(text);
    check_field(text, "State");
    check_field(text, "SigQ");
    assert(strchr(text, ')') || proc_stat_field(text, 4) == 0);

    struct mapping mapping;
    for (char *cursor = text; proc_next_mapping(&cursor, &mapping);) {
        assert(mapping.start < mapping.limit);
        assert(mapping.path > text && mapping.path <= end && !strchr(mapping.path, '\n'));
        check_reads_back(&mapping);
    }
    return 0;
}
