#include "collector/store/snapshot.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static int32_t add(struct buffer *buffer, const void *bytes, size_t size, size_t unit)
{
    const size_t index = buffer->size / unit;
    return index > INT32_MAX || buffer_append(buffer, bytes, size) < 0 ? -ENOMEM : (int32_t)index;
}

int32_t snapshot_add_node(struct snapshot *snapshot, frame_t frame, int32_t caller)
{
    const struct snapshot_node node = {frame, caller};
    return add(&snapshot->nodes, &node, sizeof node, sizeof node);
}

int32_t snapshot_add_sample(struct snapshot *snapshot, const struct snapshot_sample *sample)
{
    return add(&snapshot->samples, sample, sizeof *sample, sizeof *sample);
}

int32_t snapshot_add_module(struct snapshot *snapshot, const struct module_info *module)
{
    return add(&snapshot->modules, module, sizeof *module, sizeof *module);
}

int32_t snapshot_add_text(struct snapshot *snapshot, const char *text)
{
    /* Offset 0 is the empty string, so that a zeroed sample has no names. */
    if (snapshot->text.size == 0 && buffer_append(&snapshot->text, "", 1) < 0)
        return -ENOMEM;
    return *text ? add(&snapshot->text, text, strlen(text) + 1, 1) : 0;
}

int32_t snapshot_add_span_labels(struct snapshot *snapshot, const struct trace_span *span,
                                 uint32_t labels)
{
    const size_t offset = snapshot->text.size, length = strlen(snapshot_text(snapshot, labels));
    char *const room = offset + length < INT32_MAX / 2
                           ? buffer_extend(&snapshot->text, SPAN_LABELS_LENGTH + length + 1)
                           : NULL;
    if (!room)
        return -ENOMEM;
    span_format_labels(span, room);
    memcpy(room + SPAN_LABELS_LENGTH, snapshot_text(snapshot, labels), length);
    return (int32_t)offset;
}

int32_t snapshot_add_comment(struct snapshot *snapshot, const char *format, ...)
{
    struct reason comment;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(comment.text, sizeof comment.text, format, arguments);
    va_end(arguments);
    return add(&snapshot->comments, comment.text, strlen(comment.text) + 1, 1);
}

void snapshot_free(struct snapshot *snapshot)
{
    buffer_free(&snapshot->nodes);
    buffer_free(&snapshot->samples);
    buffer_free(&snapshot->modules);
    buffer_free(&snapshot->text);
    buffer_free(&snapshot->comments);
    if (snapshot->names)
        snapshot->names->destroy(snapshot->names);
    *snapshot = (struct snapshot){0};
}
