/* Builds the one line that tells a person why something failed. */
#include "collector/base/explain.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Quoted input may hold line breaks or terminal escapes. */
static void keep_on_one_line(char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == '\x7f')
            *text = '?';
}

int explain(struct reason *why, int error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why->text, sizeof why->text, format, arguments);
    va_end(arguments);
    keep_on_one_line(why->text);
    return error;
}

int explain_errno(struct reason *why, int error, const char *format, ...)
{
    enum { DESCRIPTION_ROOM = 64 };
    char start[sizeof why->text - DESCRIPTION_ROOM];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(start, sizeof start, format, arguments);
    va_end(arguments);
    const char *description = strerrordesc_np(-error);
    return explain(why, error, "%s: %s", start, description ? description : "Unknown error");
}
