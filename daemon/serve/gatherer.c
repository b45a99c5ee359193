#include "daemon/serve/gatherer.h"

#include "collector/base/parse.h"
#include "collector/base/proc.h"
#include "daemon/gather/thread_name.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

/* It is among the first that a gatherer starts, and any process can take a gatherer's name. */
enum { THREADS_READ_MAX = 16 };

bool gatherer_is_local(pid_t pid)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (proc_read(AT_FDCWD, &text, "/proc/%d/status", pid) < 0)
        return false;
    const char *const name = proc_field(text.data, "Name");
    const char *const ids = proc_field(text.data, "NSpid");
    return name && strncmp(name, GATHERER_NAME "\n", sizeof GATHERER_NAME) == 0 &&
           (!ids || ids[strcspn(ids, "\t\n")] != '\t');
}

pid_t gatherer_find_program(pid_t pid)
{
    CLEANUP(buffer_free) struct buffer ids = {0};
    CLEANUP(buffer_free) struct buffer name = {0};
    char tasks[32];
    snprintf(tasks, sizeof tasks, "/proc/%d/task", pid);
    proc_list_ids(AT_FDCWD, tasks, &ids);
    const size_t prefix = strlen(SERVING_NAME_PREFIX);
    for (size_t i = 0; i < MINIMUM(BUFFER_COUNT(&ids, pid_t), (size_t)THREADS_READ_MAX); i++) {
        int64_t program;
        if (proc_read(AT_FDCWD, &name, "%s/%d/comm", tasks, ((const pid_t *)ids.data)[i]) == 0 &&
            strncmp(name.data, SERVING_NAME_PREFIX, prefix) == 0 &&
            parse_integer((const char *)name.data + prefix, 1, INT32_MAX, &program) == 0)
            return (pid_t)program;
    }
    return -1;
}
