/* Allocates, computes until its standard input ends, and prints "burning" meanwhile. */
#include "tests/hosts/host.h"

#include <poll.h>

NOINLINE void burner_work(void)
{
    while (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) == 0)
        spin(1000);
}

int main(void)
{
    void *volatile const block = malloc(64 << 20);
    dprintf(STDOUT_FILENO, "burning\n");
    burner_work();
    free(block);
    return 0;
}
