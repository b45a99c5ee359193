/* As channel.c, while another thread keeps changing what the gatherer is reading. */
#include "tests/unit/support/channel_script.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    joined_close(channel_script_play(data, size, true));
    return 0;
}
