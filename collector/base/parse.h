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
