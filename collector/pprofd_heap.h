/* For an allocator that libpprofd-heap.so cannot wrap: puts its blocks in the heap profile. Call
 * the first for every block once it is allocated, and the second before it can be reused. They take
 * no lock, allocate nothing, ignore null, and may be called whether or not the profiler is running.
 * See pprofd_heap_allocated(3). */
void pprofd_heap_allocated(const void *block, size_t size);
void pprofd_heap_freed(const void *block);
