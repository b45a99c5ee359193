#include "daemon/disk/locks.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum { REPAIR_BYTE = 0 };

static int open_locks(const struct disk *disk, int flags)
{
    char path[sizeof disk->path];
    (void)snprintf(path, sizeof path, "%s/writers.lock", disk->directory);
    return open(path, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, S_IRUSR | S_IWUSR);
}

static struct flock byte_at(off_t offset)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
}

/* Each user has a range, so that no name of another's can stand for the same byte. */
static struct flock byte_of(uid_t user, const char *name)
{
    enum { NAME_BITS = 30 };
    const uint64_t hash = hash_bytes(name, strlen(name)) % (1U << NAME_BITS);
    return byte_at(REPAIR_BYTE + 1 + (off_t)((uint64_t)user << NAME_BITS | hash));
}

static int take(const struct disk *disk, struct flock byte)
{
    CLEANUP(close_fd) int fd = open_locks(disk, O_RDWR | O_CREAT);
    return fd < 0 || fcntl(fd, F_OFD_SETLK, &byte) < 0 ? -errno : take_fd(&fd);
}

int lock_service(const struct disk *disk, uid_t user, const char *name)
{
    return take(disk, byte_of(user, name));
}

int lock_for_repair(const struct disk *disk)
{
    return take(disk, byte_at(REPAIR_BYTE));
}

static bool is_taken(const struct disk *disk, struct flock byte)
{
    CLEANUP(close_fd) const int fd = open_locks(disk, O_RDONLY);
    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &byte) == 0 && byte.l_type != F_UNLCK;
}

bool service_is_locked(const struct disk *disk, uid_t user, const char *name)
{
    return is_taken(disk, byte_of(user, name));
}

bool repair_is_locked(const struct disk *disk)
{
    return is_taken(disk, byte_at(REPAIR_BYTE));
}
