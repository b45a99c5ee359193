/* Loads, calls and unloads two plugins in turn, which land on the same address,
 * while another thread runs. Each load must be fresh and each unload real. */
#include "tests/hosts/host.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>

#ifdef __GLIBC__
#define UNLOADS true
#else
#define UNLOADS false /* musl keeps every library */
#endif

static void *bystander(void *arg)
{
    while (running())
        spin(1000);
    return arg;
}

NOINLINE void dlopen_churn_work(const char *directory)
{
    long loads = 0, reused = 0;
    for (void *previous = NULL; running(); loads++) {
        char variant = "ab"[loads % 2], path[PATH_MAX], name[16];
        snprintf(path, sizeof path, "%s/plugin_%c.so", directory, variant);
        snprintf(name, sizeof name, "plugin_%c_run", variant);
        void *plugin = dlopen(path, RTLD_NOW);
        CHECK(plugin, "%s", dlerror());
        int (*run)(long) = (int (*)(long))dlsym(plugin, name);
        CHECK(run, "%s", dlerror());
        Dl_info info;
        CHECK(dladdr((void *)run, &info), "dladdr does not know %s", name);
        reused += info.dli_fbase == previous;
        previous = info.dli_fbase;
        const bool is_fresh = UNLOADS || loads < 2;
        CHECK(run(200) == (is_fresh ? variant : 0), "%s is stale or the wrong code", name);
        CHECK(dlclose(plugin) == 0, "%s", dlerror());
        CHECK(!UNLOADS || !dlopen(path, RTLD_NOW | RTLD_NOLOAD), "plugin stayed loaded");
        spin(50);
    }
    printf("%ld loads, %ld at the previous address\n", loads, reused);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    char self[PATH_MAX] = "";
    CHECK(readlink("/proc/self/exe", self, sizeof self - 1) > 0, "readlink: %m");
    pthread_t thread = spawn(bystander, NULL);
    dlopen_churn_work(dirname(self));
    join(thread);
    return ok();
}
