/* The kernel says that pprofd-gather holds a service's socket, but people want the program's pid.
 * So the gatherer names one of its threads after that, where `pprofd ps` can read it without a
 * token, and even while the gatherer is stopped. */
#pragma once

#define GATHERER_NAME "pprofd-gather"
#define SERVING_NAME_PREFIX "serves-" /* followed by the pid */
