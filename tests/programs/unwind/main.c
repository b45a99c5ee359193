/* Runs scenarios as told on stdin: a name starts one, and the next line stops it. */
#include "tests/programs/unwind/scenarios.h"

#include <stdio.h>

int main(void)
{
    char name[64];
    for (int count = 1; scanf("%63s", name) == 1; count++) {
        scenario_start(name);
        if (scanf("%63s", name) != 1)
            return 1;
        scenario_stop();
        printf("stopped %d\n", count);
        fflush(stdout);
    }
    return 0;
}
