/* How a service sends its history to `pprofd serve`. The answer to STREAM_PATH?since=UNIX_NS has no
 * end: it is a chunk after each second, or none while the service is idle. Each has its size before
 * it, in four bytes with the least significant first. */
#pragma once

#define STREAM_PATH "/debug/pprof/chunks"
/* How many seconds of history the service keeps in memory. */
#define STREAM_HISTORY_HEADER "X-Pprofd-History"
