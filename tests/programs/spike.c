/* Works steadily, or in a spike, for as long as it is told. */
#include "tests/programs/commands.h"

#include <sys/wait.h>

NOINLINE void spike_work(double until)
{
    while (now() < until)
        spin(1000);
}

NOINLINE void usual_work(double until)
{
    while (now() < until)
        spin(1000);
}

/* Three seconds of the spike between stretches of the usual work, on whole seconds of the system
 * clock. Returns when the spike began. */
static long spike(NO_ARGUMENT)
{
    const double unix_offset = seconds_on(CLOCK_REALTIME) - now();
    const long began = (long)(now() + unix_offset) + 2;
    usual_work((double)began - unix_offset);
    spike_work((double)began + 3 - unix_offset);
    usual_work((double)began + 4 - unix_offset);
    return began;
}

static long child(NO_ARGUMENT)
{
    const pid_t pid = fork();
    if (pid == 0) {
        burn(0.2);
        _exit(0);
    }
    return waitpid(pid, NULL, 0);
}

static long work(long milliseconds)
{
    burn((double)milliseconds / 1000);
    return 0;
}

int main(void)
{
    static const struct command commands[] = {{"spike", spike}, {"child", child}, {"work", work}};
    return obey(commands, COUNT(commands));
}
