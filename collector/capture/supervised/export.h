/* The caller's side of pprofd_write_profile; see channel/export_call.h. */
#pragma once

#include "collector/channel/channel.h"

/* `channel` is part of a shared_channel. */
int export_write(struct channel *channel, const uint32_t *doorbell, int fd, const char *name,
                 unsigned milliseconds);
/* Has the calls that are waiting get what has been gathered so far. */
void export_cut_short(struct channel *channel, const uint32_t *doorbell);
