include_HEADERS += collector/pprofd_heap.h
