/* Takes a service's response apart. */
#include "daemon/serve/answer.h"

#include "collector/base/parse.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

const char *const answer_header_names[ANSWER_HEADER_COUNT] = {
    [ANSWER_CONTENT_TYPE] = "Content-Type",
    [ANSWER_CONTENT_DISPOSITION] = "Content-Disposition",
    [ANSWER_ALLOW] = "Allow",
    [ANSWER_RETRY_AFTER] = "Retry-After",
    [ANSWER_WWW_AUTHENTICATE] = "WWW-Authenticate",
};

/* Null after the last line. */
static char *take_line(char **cursor)
{
    char *line = *cursor;
    char *end = line ? strstr(line, "\r\n") : NULL;
    if (end)
        *end = '\0';
    *cursor = end ? end + 2 : NULL;
    return line;
}

static bool is_printable(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    return *text == '\0';
}

static int read_status(char *line, struct answer *answer)
{
    const char *version = strsep(&line, " ");
    const char *code = strsep(&line, " ");
    int64_t status;
    if (strncmp(version, "HTTP/1.", 7) != 0 || !code ||
        parse_integer(code, 200, 599, &status) < 0 || (status != 200 && status < 400))
        return -EPROTO;
    answer->status = (unsigned)status;
    return 0;
}

static int read_header(char *line, bool head_only, struct answer *answer)
{
    const char *name = strsep(&line, ":");
    if (!line || strcasecmp(name, "Transfer-Encoding") == 0)
        return -EPROTO;
    const char *value = line + strspn(line, " \t");
    if (!head_only && strcasecmp(name, "Content-Length") == 0) {
        int64_t length;
        if (parse_integer(value, 0, INT64_MAX, &length) < 0 || (size_t)length < answer->body_size)
            return -EPROTO;
        return (size_t)length > answer->body_size ? -ENODATA : 0;
    }
    for (size_t i = 0; i < ANSWER_HEADER_COUNT; i++)
        if (strcasecmp(name, answer_header_names[i]) == 0 && !answer->headers[i] && value[0] &&
            is_printable(value))
            answer->headers[i] = value;
    return 0;
}

int answer_parse(char *bytes, size_t size, bool head_only, struct answer *answer)
{
    char *gap = size ? memmem(bytes, MINIMUM(size, ANSWER_HEAD_MAX), "\r\n\r\n", 4) : NULL;
    if (!gap)
        return size < ANSWER_HEAD_MAX ? -ENODATA : -EPROTO;
    struct answer parsed = {.body = gap + 4, .body_size = size - (size_t)(gap + 4 - bytes)};
    *gap = '\0';
    int error = read_status(take_line(&bytes), &parsed);
    for (char *line; !error && (line = take_line(&bytes));)
        error = read_header(line, head_only, &parsed);
    if (!error)
        *answer = parsed;
    return error;
}
