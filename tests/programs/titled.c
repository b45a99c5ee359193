/* `worker N` forks a child that takes the Nth title, as a server's workers do, and works a little.
 * From 100 on, the titles are all different. */
#include "tests/programs/commands.h"

static char *arguments;
static size_t room;

static long worker(long number)
{
    static const char *const titles[] = {
        "db: 15/main: alice shop 127.0.0.1(54321) SELECT",
        "db: 15/main: alice shop [local] idle",
        "web: worker process",
        "web: master process /usr/sbin/web -c x",
        "odd\ntitle=\"<b>\"",
    };
    int done[2];
    char byte = 0;
    CHECK(pipe(done) == 0, "pipe: %m");
    const pid_t child = fork();
    if (child > 0)
        return close(done[1]) + read(done[0], &byte, 1) + close(done[0]) == 1 ? child : -1;
    memset(arguments, 0, room);
    if (number < COUNT(titles))
        snprintf(arguments, room, "%s", titles[number]);
    else
        snprintf(arguments, room, "job: %c%c", 'a' + (int)(number / 26 % 26),
                 'a' + (int)(number % 26));
    burn(number < COUNT(titles) ? 0.1 : 0);
    CHECK(write(done[1], &byte, 1) == 1, "write: %m");
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    arguments = argv[0];
    room = (size_t)(strchr(argv[argc - 1], '\0') + 1 - argv[0]);
    return obey((const struct command[]){{"worker", worker}}, 1);
}
