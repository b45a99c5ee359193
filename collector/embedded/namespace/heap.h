/* The allocator of the private link namespace. The malloc of a second C library will not do: fork
 * does not take its locks, so a child could hang in a library's destructor, and a thread that ends
 * does not give back its arena or its cache. Nor will the host's, which may not be safe for
 * threads, and whose leak checker would count our blocks.
 *
 * Any thread may call these. Those that return a block give null when there is no memory. */
#pragma once

#include "collector/base/common.h"

/* The alignment is a power of two. */
void *private_heap_allocate(size_t size, size_t alignment);
void *private_heap_allocate_zeroed(size_t size);
/* Takes null. On failure, the block is as it was. */
void *private_heap_resize(void *block, size_t size);
/* Takes null. Libraries' destructors call this on the host's thread at exit, so its wait is
 * bounded, and it makes no system call for a small block unless another thread is in the heap. */
void private_heap_release(void *block);
size_t private_heap_usable_size(const void *block);
/* Gives the kernel the memory that no block uses. */
void private_heap_trim(void);

/* Makes the heap usable in a forked child, even if a thread of the parent was changing it. No
 * other thread may be using it. */
void private_heap_recover(void);
