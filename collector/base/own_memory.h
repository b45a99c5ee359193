/* For pprofd's own processes, and never for a host. Call it before starting any thread. From then
 * on, small runs of pages come from one arena, and up to 1 MiB of freed buffers stay ready for the
 * next ones. Work that fills dozens of small buffers each second otherwise spends most of its time
 * on mapping them, and splits the address space into ever more pieces. */
#pragma once

void own_memory_begin(void);
