/* pprofd: /debug/pprof over HTTP, for any native Linux program. See pprofd_start(3).
 *
 * Functions that can fail return 0 or a negative errno, and leave errno alone. */
#ifndef PPROFD_H
#define PPROFD_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Zero it and set `size`; later releases add members at the end. A member that is null or 0 leaves
 * its setting to the environment or the default. The strings are copied. */
struct pprofd_options {
    size_t size;            /* sizeof(struct pprofd_options) */
    const char *listen;     /* as --listen: "127.0.0.1:6060", "unix:/run/app/pprof" */
    const char *name;       /* as --name */
    const char *token_file; /* as --token-file */
    const char *history;    /* as --history: "15m", "0" */
    int hz;                 /* as --hz */
    int reserved;           /* must be 0 */
};

/* Starts profiling every thread of this process, and of the children that it forks, and returns
 * once the server is listening. `options` may be null. On failure it also writes one line to
 * standard error. -EALREADY if the profiler is running, -EINVAL for a bad setting, -EADDRINUSE for
 * a busy address. Any thread may call it, but not a signal handler. */
int pprofd_start(const struct pprofd_options *options);

/* Answers the open requests, closes the port, ends the profiler's threads and timers, and gives
 * back its signal. It can then be started again. Does nothing if it is not running. -EBUSY if its
 * threads did not end within seconds. Any thread may call it, but not a signal handler. */
int pprofd_stop(void);

#include "pprofd_heap.h"
#include "pprofd_runtimes.h"
#include "pprofd_waits.h"

#ifdef __cplusplus
}
#endif

#endif
