/* For pprofd's own processes, and never for a host: from now on up to 1 MiB of freed buffers stay
 * mapped for the next ones. Work that fills dozens of small buffers each second otherwise spends
 * most of its time on mapping them. Any thread may call it. */
#pragma once

void buffer_keep_spares(void);
