#include "collector/gather/sample.h"

#include <stdarg.h>
#include <stdio.h>

void sink_note_about(const struct sink *sink, pid_t pid, enum profile_kind kind, const char *format,
                     ...)
{
    struct reason note;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(note.text, sizeof note.text, format, arguments);
    va_end(arguments);
    sink->note(sink->context, pid, kind, note.text);
}
