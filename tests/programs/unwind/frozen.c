/* Runs the scenario named on the command line. Each line on stdin takes a backtrace of its thread,
 * which is printed as each address's module and offset, leaf first. */
#include "tests/hosts/host.h"
#include "tests/programs/unwind/scenarios.h"

#include <dirent.h>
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

/* Prints while the loader's lock keeps the module's name from being freed. */
static int print_if_within(struct dl_phdr_info *module, size_t size, void *address)
{
    (void)size;
    const uintptr_t offset = (uintptr_t)address - module->dlpi_addr;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *const segment = &module->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && offset - segment->p_vaddr < segment->p_memsz)
            return printf(" %s:%lx",
                          *module->dlpi_name ? module->dlpi_name : program_invocation_name, offset);
    }
    return 0;
}

static void print_address(void *address)
{
    if (!address || !dl_iterate_phdr(print_if_within, address))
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
