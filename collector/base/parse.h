/* Values as people type them: surrounding space and letter case do not matter, and neither does
 * the host's locale. Nothing here allocates. Each returns 0, -EINVAL or -ERANGE. */
#pragma once

#include "collector/base/common.h"

int parse_integer(const char *text, int64_t minimum, int64_t maximum, int64_t *value);
/* "1", "true", "yes", "on" and their opposites. */
int parse_boolean(const char *text, bool *value);
/* "30", "0.5", "250ms", "30s", "2m", "1h", "1m30s". Never negative. */
int parse_duration(const char *text, int64_t *duration_ns);
/* "-90s", "-5m", "now", Unix seconds or RFC 3339, as Unix time. */
int parse_instant(const char *text, int64_t now_unix_ns, int64_t *unix_ns);
/* "4096", "64k", "1.5MiB", "2 GB". Every unit is a power of 1024. */
int parse_size(const char *text, int64_t *bytes);
/* A real-time signal: "57", "RTMIN+3", "SIGRTMAX-2". */
int parse_realtime_signal(const char *text, int *number);
/* Copies the text without the space around it. */
int parse_text(const char *text, char *copy, size_t size);
/* The same for a path, which is made absolute, since hosts change directory. It may also fail
 * with getcwd's error. */
int parse_path(const char *text, char *path, size_t size);
/* The same for an HTTP or HTTPS URL. One with no scheme gets "http://". */
int parse_url(const char *text, char *url, size_t size);
#define URL_EXPECTED "expected an http:// or https:// URL, such as http://localhost:4318"
/* The value of the two hexadecimal digits that the text starts with. */
int parse_hex_byte(const char *text);
/* Whether the text is `word`, which is given in lower case. */
bool parse_is_word(const char *text, const char *word);
/* What follows `prefix`, which is given in lower case, or null if the text starts otherwise. */
const char *parse_after_prefix(const char *text, const char *prefix);
