/* LIBDIR_FROM_BINDIR is the way from the configured bindir to the configured libdir. */
#include "daemon/installation.h"

#include "collector/base/explain.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>

int installation_find(const char *name, char path[PATH_MAX], struct reason *why)
{
    CLEANUP(free_pointer) char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return explain_errno(why, -errno, "cannot find pprofd's own file in /proc/self/exe");
    snprintf(path, PATH_MAX, "%s/%s", dirname(self), LIBDIR_FROM_BINDIR);
    CLEANUP(free_pointer) char *libdir = realpath(path, NULL);
    if (libdir)
        snprintf(path, PATH_MAX, "%s/%s", libdir, name);
    if (!libdir || access(path, R_OK) < 0)
        return explain_errno(why, -errno, "the installation is incomplete: %s", path);
    return 0;
}
