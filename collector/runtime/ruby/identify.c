/* Telling which Ruby a process has. */
#include "collector/runtime/ruby/ruby.h"

#include <stdio.h>

bool ruby_identify(struct process_memory memory, uint64_t api_version, struct ruby_load *load,
                   char unsupported[RUBY_UNSUPPORTED_MAX])
{
    int32_t version[2];
    if (process_read(memory, api_version, version, sizeof version) != sizeof version) {
        (void)snprintf(unsupported, RUBY_UNSUPPORTED_MAX, "a Ruby whose memory cannot be read");
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(ruby_layouts); i++)
        if (version[0] == ruby_layouts[i].major && version[1] == ruby_layouts[i].minor) {
            *load = (struct ruby_load){.layout = (uint32_t)i};
            return true;
        }
    (void)snprintf(unsupported, RUBY_UNSUPPORTED_MAX, "Ruby %d.%d", version[0], version[1]);
    return false;
}
