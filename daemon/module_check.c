#include "daemon/module_check.h"

#include "collector/base/explain.h"
#include "collector/capture/agent_module.h"
#include "collector/embedded/namespace/loader.h"
#include "collector/embedded/reader.h"
#include "collector/store/service.h"
#include "daemon/installation.h"

#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>

static int refuse(const char *cause, struct reason *why)
{
    return explain(why, -ELIBACC, "the installation is incomplete: %s", cause);
}

int module_check(struct reason *why)
{
    char path[PATH_MAX];
    const int error = installation_find("pprofd/agent.so", path, why);
    if (error < 0)
        return error;
    void *const agent = dlopen(path, RTLD_NOW);
    if (!agent || !dlsym(agent, AGENT_MODULE_SYMBOL))
        return refuse(dlerror(), why);
    const char *const directory = dirname(path);
    struct reason cause;
    if (!namespace_load(directory, "tables.so", TABLES_MODULE_SYMBOL, &cause) ||
        !namespace_load(directory, "web.so", WEB_MODULE_SYMBOL, &cause))
        return refuse(cause.text, why);
    return 0;
}
