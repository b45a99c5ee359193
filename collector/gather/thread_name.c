#include "collector/gather/thread_name.h"

#include "collector/gather/target.h"

#include <string.h>

static bool is_inherited(const struct target *target, const char name[THREAD_NAME_MAX])
{
    const struct target_thread *const main = thread_table_find(&target->threads, target->pid);
    struct thread_details details;
    if (main)
        target_read_thread(target, main, &details);
    return !name[0] || (main && strncmp(details.name, name, THREAD_NAME_MAX) == 0);
}

/* Never within a character. */
static void copy_flat(char *to, const char *from, size_t size)
{
    size_t length = strnlen(from, size - 1);
    while (length > 0 && (from[length] & 0xc0) == 0x80)
        length--;
    for (size_t i = 0; i < length; i++)
        to[i] = (char)(from[i] == '\n' ? ' ' : from[i]);
    to[length] = '\0';
}

void thread_name_apply(const struct target *target, struct sample *sample,
                       char labels[LABELS_TEXT_MAX])
{
    const char *const name = sample->runtime_thread;
    if (!name)
        return;
    if (is_inherited(target, sample->thread)) {
        memset(sample->thread, 0, sizeof sample->thread);
        copy_flat(sample->thread, name, sizeof sample->thread);
    }
    const size_t used = strlen(labels);
    if (strcmp(sample->thread, name) == 0 || strstr(labels, THREAD_NAME_LABEL) ||
        used + sizeof THREAD_NAME_LABEL + RUNTIME_THREAD_NAME_MAX + STATE_TEXT_MAX >
            LABELS_TEXT_MAX)
        return;
    char *const value = stpcpy(labels + used, THREAD_NAME_LABEL);
    copy_flat(value, name, RUNTIME_THREAD_NAME_MAX);
    memcpy(value + strlen(value), "\n", sizeof "\n");
    sample->labels = labels;
}
