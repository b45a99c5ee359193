/* Runs the scenario named on the command line. Each line on stdin takes a backtrace of its thread,
 * which is printed as each address's module and offset, leaf first. */
#include "tests/hosts/host.h"
#include "tests/programs/unwind/scenarios.h"

#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <pprofd.h>

static int find_scenario_thread(void)
{
    DIR *const tasks = opendir("/proc/self/task");
    int found = 0;
    for (const struct dirent *entry; !found && (entry = readdir(tasks));) {
        char path[300], name[16] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", entry->d_name);
        const int fd = open(path, O_RDONLY);
        if (read(fd, name, sizeof name - 1) > 0 && strcmp(name, "scenario\n") == 0)
            found = atoi(entry->d_name);
        close(fd);
    }
    closedir(tasks);
    return found;
}

static void print_address(void *address)
{
    Dl_info info;
    struct link_map *map;
    if (address && dladdr1(address, &info, (void **)&map, RTLD_DL_LINKMAP))
        printf(" %s:%lx", info.dli_fname, (uintptr_t)address - map->l_addr);
    else
        printf(" %s:0", address ? "gone" : "null");
}

int main(int argc, char **argv)
{
    static void *addresses[1000];
    CHECK(argc == 2, "usage: %s SCENARIO", argv[0]);
    scenario_start(argv[1]);
    int id;
    while (!(id = find_scenario_thread()))
        usleep(1000);
    for (int round = 0; getchar() == '\n'; round++) {
        const int count = pprofd_backtrace(id, addresses, COUNT(addresses));
        CHECK(count > 0, "pprofd_backtrace gave %d", count);
        printf("stack %d", round);
        for (int i = 0; i < count; i++)
            print_address(addresses[i]);
        printf("\n");
        fflush(stdout);
    }
    return 0;
}
