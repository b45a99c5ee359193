/* Perf maps: any text is read as far as its last newline, and every name is one line. */
#include "collector/runtime/generated/perf_map.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *const text = (const char *)data;
    struct code_map map = {0};
    const size_t used =
        perf_map_parse(text, size, &map, (struct time_span){0, 10}, (struct time_span){8, 10});
    assert(used <= size && (used == 0 || text[used - 1] == '\n'));
    assert(used == size || !memchr(text + used, '\n', size - used));
    for (uint64_t address = 0; address < 0x2000; address += 0x80) {
        const char *const name = code_map_find(&map, address, 10);
        assert(!name || (name[0] && strlen(name) < CODE_NAME_MAX && !strchr(name, '\n') &&
                         memmem(text, used, name, strlen(name))));
        const char *const late = code_map_find_late(&map, address);
        assert(!late || (name && strcmp(late, name) == 0));
    }
    code_map_free(&map);
    return 0;
}
