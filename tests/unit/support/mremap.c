/* For programs linked with --wrap=mremap. ThreadSanitizer does not see the real one, and would keep
 * the history of the new address's last user. */
#include <string.h>
#include <sys/mman.h>

void *__wrap_mremap(void *old, size_t old_size, size_t size, int flags);
void *__wrap_mremap(void *old, size_t old_size, size_t size, int flags)
{
    if (!(flags & MREMAP_MAYMOVE))
        return MAP_FAILED;
    void *const moved = mmap(NULL, size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (moved != MAP_FAILED) {
        memcpy(moved, old, old_size < size ? old_size : size);
        munmap(old, old_size);
    }
    return moved;
}
