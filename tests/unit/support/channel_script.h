/* Plays a fuzzer's input as a process that writes into its channel, between the gatherer's turns.
 * tests/fuzz/seeds/make-channel-seeds shows the format. */
#pragma once

#include "tests/unit/support/joined.h"

/* With `racing`, another thread keeps changing what has been written, while the gatherer reads it.
 * Close the result. */
struct joined *channel_script_play(const uint8_t *data, size_t size, bool racing);
