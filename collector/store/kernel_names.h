#pragma once

#include "collector/store/snapshot.h"

/* Turns a snapshot's kernel frames into their functions' names, so that no address of the kernel's
 * is ever sent. `proc` is /proc. It reads all the kernel's symbols, which takes about 0.1 s. */
void kernel_names_apply(int proc, struct snapshot *snapshot);
