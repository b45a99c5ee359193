/* Makes this library's calls of the C library reach the C library.
 *
 * The dynamic linker binds them to the first definition of each name. A host may have its own
 * `poll` or `stat` that means something else, and tools such as libfaketime, fakeroot and the
 * sanitizers have ones that take locks, give other answers, or expect to be called by the host
 * alone. */
#pragma once

/* Call it before the process can have a second thread in this library. It takes no lock, and makes
 * no system call unless something must be changed. */
void libc_bind(void);
