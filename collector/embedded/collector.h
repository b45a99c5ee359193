/* The collector thread: it runs the gatherer, and plays the process's part in
 * its family. Apart from the first two, these are called on that thread with the lock held. */
#pragma once

#include "collector/gather/sample.h"

/* The thread's body. */
void *collector_main(void *unused);
/* Asks it for some enum call bits, from a host's thread. False if it did not answer in time. */
bool collector_call(uint32_t calls, int64_t timeout_ns);

void collector_flush(const struct flush *flush);
/* Gets a descriptor for every module that is mapped now. */
void collector_open_files(void);
/* In a forked child, frees what was the parent's. It is put off, since most children exec. */
void collector_drop_inheritance(void);
