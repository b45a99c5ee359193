/* A sem_wait, for one waiter, that sleeps through syscall(). glibc's count is the first word. */
#include <linux/futex.h>
#include <semaphore.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

int sem_wait(sem_t *semaphore)
{
    while (sem_trywait(semaphore) != 0)
        syscall(SYS_futex, semaphore, FUTEX_WAIT_PRIVATE, 0, NULL);
    return 0;
}
