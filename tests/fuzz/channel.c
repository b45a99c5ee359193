/* Whatever a process writes into its channel, through the real gatherer. See support/joined.c for
 * what must hold of the samples. */
#include "tests/unit/support/channel_script.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    joined_close(channel_script_play(data, size, false));
    return 0;
}
