/* The directory where services leave their sockets for `pprofd serve`.
 *
 * Like /tmp it is sticky and open to all, so any user can add a socket and none can replace
 * another's. When it is also setgid, sockets belong to its group, the daemon's, and are open to
 * that group; otherwise they are for their owner alone.
 *
 * A socket is named NAME.UID.INSTANCE.sock. The uid only keeps users out of each other's way:
 * whose service it is follows from the file's owner. An instance takes the lowest free number,
 * so it has the same one after a restart. Nothing here allocates. */
#pragma once

#include "collector/base/listen.h"

/* Creates the directory unless it exists. */
int runtime_dir_create(const char *directory, struct reason *why);
/* As listen_bind, for a new socket of the service `name`, which `address` is set to. */
int runtime_dir_bind(const char *directory, const char *name, struct listen_address *address,
                     struct reason *why);
/* Takes a socket's file name apart, or fails with -EINVAL. */
int runtime_dir_parse_entry(const char *entry, char *name, size_t name_size, int *instance);
