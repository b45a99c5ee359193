#include "collector/base/say.h"

#include "collector/base/raw_syscall.h"

#include <poll.h>
#include <string.h>
#include <sys/uio.h>
#include <time.h>

void say(int fd, const char *text)
{
    static const char prefix[] = "pprofd: ";
    const struct iovec parts[] = {
        {(void *)prefix, strlen(prefix)}, {(void *)text, strlen(text)}, {"\n", 1}};
    struct pollfd room = {.fd = fd, .events = POLLOUT};
    struct timespec no_wait = {0};
    if (RAW_SYSCALL(SYS_ppoll, &room, 1, &no_wait) == 1 && room.revents == POLLOUT)
        RAW_SYSCALL(SYS_writev, fd, parts, 3);
}
