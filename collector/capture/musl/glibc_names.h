/* What the host's part takes from glibc, in musl's terms. The musl build puts this before every
 * source. */
#pragma once

#include <dirent.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <unistd.h>

#define __GLIBC_PREREQ(major, minor) 0
#define __getpagesize getpagesize
#define strerrordesc_np strerror

#define ACCESSPERMS 0777
#ifndef SO_NETNS_COOKIE
#define SO_NETNS_COOKIE 71
#endif

#undef getdents64
static inline ssize_t getdents64(int fd, void *entries, size_t size)
{
    return getdents(fd, entries, size);
}

/* musl's is that of POSIX, which may write to the path. */
#define basename gnu_basename
static inline const char *gnu_basename(const char *path)
{
    const char *const slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* musl has one version of each function, and a new thread always inherits its signal mask. */
#define dlvsym(handle, name, version) dlsym(handle, name)
#define pthread_attr_getsigmask_np(attributes, mask) ((void)(mask), -1)

/* Ours, for the system call of that name. It is not exported. */
int execveat(int directory, const char *path, char *const arguments[], char *const environment[],
             int flags);

/* The list of libraries, which musl exports for debuggers. */
extern struct r_debug *_dl_debug_addr;
#define _r_debug (*_dl_debug_addr)
extern ElfW(Dyn) _DYNAMIC[] __attribute__((visibility("hidden")));

/* The kernel puts these bytes just above the main thread's arrays of arguments and variables. */
#define MAIN_STACK_END (getauxval(AT_RANDOM) / sizeof(void *) * sizeof(void *))
