#pragma once

#include "daemon/top/request.h"
#include "proto/pprof_file.h"

/* Fetches a profile into a zeroed file, which the caller frees whatever the result. Meanwhile it
 * shows progress, if stderr is a terminal. The reason may hold any bytes. */
int read_from_server(const struct top_request *request, struct pprof_file *file,
                     struct reason *why);
