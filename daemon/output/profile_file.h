/* The bytes of the file that --output names, in the format that its name asks for. */
#pragma once

#include "collector/store/service.h"
#include "proto/output.h"
#include "proto/types.h"

enum file_format { FILE_PPROF, FILE_FOLDED, FILE_HTML };

struct profile_file {
    enum file_format format;
    const struct profile_type *type;
    const char *name; /* of the service */
    pid_t pid;
};

enum file_format file_format_of(const char *path);
/* Names the snapshot and writes it to `fd`. `summary` gets the text of summary_write. */
int profile_file_write(const struct profile_file *file, const struct profile_service *service,
                       const struct snapshot *snapshot, int fd, struct output *summary);
