/* Hosts that were built with a sanitizer. */
#pragma once

enum sanitizer {
    SANITIZER_NONE,
    SANITIZER_THREAD,
    SANITIZER_MEMORY,
    SANITIZER_OTHER, /* AddressSanitizer, LeakSanitizer, or one that exports no name of its own */
};

/* The first call takes the dynamic linker's lock. */
enum sanitizer sanitizers_find(void);

/* Between these two, sanitizers do not check what the calling thread gives the C library. They see
 * neither our writes nor our atomic operations, and would report uninitialized memory and races. */
void sanitizers_pause(void);
void sanitizers_resume(void);
