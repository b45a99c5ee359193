#include "collector/runtime/luajit/place.h"

#include "collector/runtime/luajit/objects.h"

#include <stdio.h>
#include <string.h>

enum { CHUNK_NAME_BYTES_MAX = 256 };

/* Each instruction but the first has its distance from the first line, in as few bytes as fit. */
static uint32_t read_line(struct process_memory memory, const struct luajit_prototype *prototype,
                          uint64_t index)
{
    const size_t width = prototype->line_count < 256 ? 1 : prototype->line_count < 65536 ? 2 : 4;
    uint32_t distance = 0;
    if (prototype->lines == 0 ||
        (index > 0 &&
         process_read(memory, prototype->lines + (index - 1) * width, &distance, width) != width))
        return 0;
    return prototype->first_line + distance;
}

/* A chunk that came from no file has its own source for a name. */
static const char *read_file(struct process_memory memory, uint64_t string,
                             char name[CHUNK_NAME_BYTES_MAX])
{
    const size_t size =
        process_read(memory, string + LUAJIT_STRING_HEAD_BYTES, name, CHUNK_NAME_BYTES_MAX - 1);
    name[size] = '\0';
    name[strcspn(name, "\n")] = '\0';
    return size == 0 ? NULL : name[0] == '@' || name[0] == '=' ? name + 1 : "[string]";
}

bool luajit_describe_place(struct process_memory memory, uint64_t prototype, uint64_t bytecode,
                           char text[LUAJIT_PLACE_BYTES_MAX])
{
    struct luajit_prototype object;
    char name[CHUNK_NAME_BYTES_MAX];
    const uint64_t index = (bytecode - prototype - sizeof object) / LUAJIT_INSTRUCTION_BYTES;
    if (process_read(memory, prototype, &object, sizeof object) != sizeof object ||
        object.type != LUAJIT_PROTOTYPE || index >= object.instruction_count)
        return false;
    const char *const file = read_file(memory, object.chunk_name, name);
    if (!file)
        return false;
    const char *const slash = strrchr(file, '/');
    const unsigned line = read_line(memory, &object, index) & INT32_MAX;
    (void)snprintf(text, LUAJIT_PLACE_BYTES_MAX, "TRACE %s:%u\n%s\n%u", slash ? slash + 1 : file,
                   line, file, line);
    return true;
}
