/* Reads numbers, sizes and times. The C library's own readers follow the host's locale or take
 * its time-zone lock, so these work on ASCII with a cursor. */
#include "collector/base/parse.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <string.h>

static const int64_t BILLION = 1000000000;

struct unit {
    const char *name;
    int64_t scale;
};

/* A name comes before any shorter one that it starts with. */
static const struct unit TIME_UNITS[] = {
    {"ns", 1},
    {"us", 1000},
    {"\xc2\xb5s", 1000},
    {"ms", 1000000},
    {"sec", 1000000000},
    {"s", 1000000000},
    {"min", 60000000000},
    {"m", 60000000000},
    {"h", 3600000000000},
    {"d", 86400000000000},
    {NULL, 0},
};
static const struct unit SIZE_UNITS[] = {
    {"kib", 1 << 10}, {"kb", 1 << 10}, {"k", 1 << 10},   {"mib", 1 << 20},
    {"mb", 1 << 20},  {"m", 1 << 20},  {"gib", 1 << 30}, {"gb", 1 << 30},
    {"g", 1 << 30},   {"b", 1},        {NULL, 0},
};

static bool is_space(char letter)
{
    return letter == ' ' || (letter >= '\t' && letter <= '\r');
}

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

static const char *skip_space(const char *text)
{
    while (is_space(*text))
        text++;
    return text;
}

static bool at_end(const char *text)
{
    return *skip_space(text) == '\0';
}

/* Steps over `word`, in either case, if it comes next. */
static bool take(const char **cursor, const char *word)
{
    const char *text = *cursor;
    for (; *word; word++, text++)
        if ((*text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text) != *word)
            return false;
    *cursor = text;
    return true;
}

const char *parse_after_prefix(const char *text, const char *prefix)
{
    text = skip_space(text);
    return take(&text, prefix) ? text : NULL;
}

bool parse_is_word(const char *text, const char *word)
{
    const char *rest = parse_after_prefix(text, word);
    return rest && at_end(rest);
}

int parse_text(const char *text, char *copy, size_t size)
{
    text = skip_space(text);
    size_t length = strlen(text);
    while (length > 0 && is_space(text[length - 1]))
        length--;
    if (length >= size)
        return -ERANGE;
    memmove(copy, text, length);
    copy[length] = '\0';
    return 0;
}

int parse_path(const char *text, char *path, size_t size)
{
    char whole[PATH_MAX];
    size_t length = 0;
    text = skip_space(text);
    if (*text == '\0')
        return -EINVAL;
    if (*text != '/') {
        if (!getcwd(whole, sizeof whole - 1))
            return -errno;
        length = strlen(whole);
        if (length > 1)
            whole[length++] = '/';
        take(&text, "./");
    }
    const int error = parse_text(text, whole + length, sizeof whole - length);
    return error ? error : parse_text(whole, path, size);
}

int parse_url(const char *text, char *url, size_t size)
{
    const bool is_secure = parse_after_prefix(text, "https://");
    const char *const scheme = is_secure ? "https://" : "http://";
    const char *const after_scheme = parse_after_prefix(text, scheme);
    char *const rest = mempcpy(url, scheme, strlen(scheme));
    const int error = parse_text(after_scheme ? after_scheme : text, rest, size - strlen(scheme));
    if (error)
        return error;
    const char *const host_end = rest + strcspn(rest, "/?#");
    return host_end == rest || host_end[-1] == ':' || strpbrk(rest, " \t\r\n") ? -EINVAL : 0;
}

static int hex_digit(char letter)
{
    const int lower = letter | ('a' - 'A');
    return is_digit(letter) ? letter - '0' : lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

int parse_hex_byte(const char *text)
{
    return hex_digit(text[0]) < 0 || hex_digit(text[1]) < 0
               ? -EINVAL
               : hex_digit(text[0]) << 4 | hex_digit(text[1]);
}

int parse_integer(const char *text, int64_t minimum, int64_t maximum, int64_t *value)
{
    text = skip_space(text);
    const bool negative = take(&text, "-");
    if (!negative)
        take(&text, "+");
    if (!is_digit(*text))
        return -EINVAL;
    int64_t number = 0;
    bool overflow = false;
    for (; is_digit(*text); text++) {
        overflow |= __builtin_mul_overflow(number, 10, &number);
        overflow |= __builtin_add_overflow(number, negative ? '0' - *text : *text - '0', &number);
    }
    if (!at_end(text))
        return -EINVAL;
    if (overflow || number < minimum || number > maximum)
        return -ERANGE;
    *value = number;
    return 0;
}

int parse_boolean(const char *text, bool *value)
{
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (parse_is_word(text, words[i])) {
            *value = i % 2;
            return 0;
        }
    return -EINVAL;
}

/* Digits after a decimal point, in billionths. Any beyond the ninth are dropped. */
static int64_t take_fraction(const char **cursor)
{
    int64_t billionths = 0;
    for (int64_t place = BILLION / 10; is_digit(**cursor); ++*cursor, place /= 10)
        billionths += (**cursor - '0') * place;
    return billionths;
}

/* A decimal number and its unit. With no unit it counts in `bare_scale`, unless that is 0. */
static int take_quantity(const char **cursor, const struct unit *units, int64_t bare_scale,
                         int64_t *value)
{
    const char *text = skip_space(*cursor);
    if (!is_digit(text[0]) && !(text[0] == '.' && is_digit(text[1])))
        return -EINVAL;
    int64_t whole = 0;
    for (; is_digit(*text); text++)
        if (__builtin_mul_overflow(whole, 10, &whole) ||
            __builtin_add_overflow(whole, *text - '0', &whole))
            return -ERANGE;
    const int64_t billionths = take(&text, ".") ? take_fraction(&text) : 0;

    text = skip_space(text);
    while (units->name && !take(&text, units->name))
        units++;
    if (!units->name && (bare_scale == 0 || !at_end(text)))
        return -EINVAL;
    const int64_t scale = units->name ? units->scale : bare_scale;
    const int64_t part = billionths * (scale / BILLION) + billionths * (scale % BILLION) / BILLION;
    int64_t scaled;
    if (__builtin_mul_overflow(whole, scale, &scaled) ||
        __builtin_add_overflow(scaled, part, &scaled))
        return -ERANGE;
    *value = scaled;
    *cursor = text;
    return 0;
}

int parse_duration(const char *text, int64_t *duration_ns)
{
    int64_t total_ns = 0;
    int64_t bare_scale = BILLION;
    do {
        int64_t part_ns;
        const int error = take_quantity(&text, TIME_UNITS, bare_scale, &part_ns);
        if (error)
            return error;
        if (__builtin_add_overflow(total_ns, part_ns, &total_ns))
            return -ERANGE;
        bare_scale = 0; /* "1h30" could mean minutes or seconds. */
    } while (!at_end(text));
    *duration_ns = total_ns;
    return 0;
}

int parse_size(const char *text, int64_t *bytes)
{
    int64_t size;
    const int error = take_quantity(&text, SIZE_UNITS, 1, &size);
    if (error)
        return error;
    if (!at_end(text))
        return -EINVAL;
    *bytes = size;
    return 0;
}

int parse_realtime_signal(const char *text, int *number)
{
    text = skip_space(text);
    take(&text, "sig");
    const int base = take(&text, "rtmin") ? SIGRTMIN : take(&text, "rtmax") ? SIGRTMAX : 0;
    int64_t offset = 0;
    if (base == 0 || !at_end(text)) {
        text = skip_space(text);
        if (base != 0 && *text != '+' && *text != '-')
            return -EINVAL;
        const int error = parse_integer(text, SIGRTMIN - base, SIGRTMAX - base, &offset);
        if (error)
            return error;
    }
    *number = base + (int)offset;
    return 0;
}

/* Exactly `width` digits, whose value is at most `maximum`. */
static bool take_field(const char **cursor, int width, int maximum, int *value)
{
    *value = 0;
    for (; width > 0; width--, ++*cursor) {
        if (!is_digit(**cursor))
            return false;
        *value = *value * 10 + (**cursor - '0');
    }
    return *value <= maximum;
}

static int64_t leap_years_before(int year)
{
    return (year + 3) / 4 - (year + 99) / 100 + (year + 399) / 400;
}

static bool take_date(const char **cursor, int64_t *unix_days)
{
    int year, month, day;
    if (!take_field(cursor, 4, 9999, &year) || !take(cursor, "-") ||
        !take_field(cursor, 2, 12, &month) || !take(cursor, "-") ||
        !take_field(cursor, 2, 31, &day))
        return false;
    const int february = 28 + (int)(leap_years_before(year + 1) - leap_years_before(year));
    const int lengths[] = {31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    if (month < 1 || day < 1 || day > lengths[month - 1])
        return false;
    *unix_days = (year - 1970) * 365 + leap_years_before(year) - leap_years_before(1970) + day - 1;
    for (int i = 0; i < month - 1; i++)
        *unix_days += lengths[i];
    return true;
}

/* "Z" or an offset. A "+" that was not escaped in a URL arrives as a space. */
static bool take_zone(const char **cursor, int *east_seconds)
{
    *east_seconds = 0;
    if (take(cursor, "z"))
        return true;
    const int sign = take(cursor, "-") ? -1 : take(cursor, "+") || take(cursor, " ") ? 1 : 0;
    int hours, minutes;
    if (sign == 0 || !take_field(cursor, 2, 23, &hours))
        return false;
    take(cursor, ":");
    if (!take_field(cursor, 2, 59, &minutes))
        return false;
    *east_seconds = sign * (hours * 60 + minutes) * 60;
    return true;
}

static int parse_rfc3339(const char *text, int64_t *unix_ns)
{
    int64_t days;
    int hour, minute, second, east_seconds;
    if (!take_date(&text, &days) || !(take(&text, "t") || take(&text, " ")) ||
        !take_field(&text, 2, 23, &hour) || !take(&text, ":") ||
        !take_field(&text, 2, 59, &minute) || !take(&text, ":") ||
        !take_field(&text, 2, 60, &second))
        return -EINVAL;
    const int64_t fraction_ns = take(&text, ".") ? take_fraction(&text) : 0;
    if (!take_zone(&text, &east_seconds) || !at_end(text))
        return -EINVAL;
    const int64_t seconds = ((days * 24 + hour) * 60 + minute) * 60 + second - east_seconds;
    int64_t total_ns;
    if (seconds < 0 || __builtin_mul_overflow(seconds, BILLION, &total_ns) ||
        __builtin_add_overflow(total_ns, fraction_ns, &total_ns))
        return -ERANGE;
    *unix_ns = total_ns;
    return 0;
}

int parse_instant(const char *text, int64_t now_unix_ns, int64_t *unix_ns)
{
    text = skip_space(text);
    const bool from_now = take(&text, "now");
    if (from_now && at_end(text)) {
        *unix_ns = now_unix_ns;
        return 0;
    }
    text = skip_space(text);
    if (take(&text, "-")) {
        int64_t ago_ns;
        const int error = parse_duration(text, &ago_ns);
        if (error)
            return error;
        if (ago_ns > now_unix_ns)
            return -ERANGE;
        *unix_ns = now_unix_ns - ago_ns;
        return 0;
    }
    if (from_now)
        return -EINVAL;
    if (strchr(text, '-'))
        return parse_rfc3339(text, unix_ns);
    /* No unit: "5m" is a slip for "-5m", not a moment in 1970. */
    return take_quantity(&text, &(const struct unit){NULL, 0}, BILLION, unix_ns);
}
