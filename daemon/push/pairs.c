#include "daemon/push/pairs.h"

#include "collector/base/explain.h"
#include "collector/base/parse.h"

#include <errno.h>
#include <string.h>

#define SPACE " \t\r\n"

static size_t index_of(const struct pairs *pairs, const char *key)
{
    size_t i = 0;
    while (i < pairs->count &&
           (pairs->ignores_case ? strcasecmp : strcmp)(pairs->each[i].key, key) != 0)
        i++;
    return i;
}

/* The value follows the key in one block. */
int pairs_set(struct pairs *pairs, const char *key, const char *value)
{
    const size_t index = index_of(pairs, key), key_size = strlen(key) + 1;
    if (index == PAIRS_MAX)
        return -E2BIG;
    char *const block = malloc(key_size + strlen(value) + 1);
    if (!block)
        return -ENOMEM;
    memcpy(mempcpy(block, key, key_size), value, strlen(value) + 1);
    if (index < pairs->count)
        free((char *)pairs->each[index].key);
    else
        pairs->count++;
    pairs->each[index] = (struct attribute){block, block + key_size};
    return 0;
}

const char *pairs_find(const struct pairs *pairs, const char *key)
{
    const size_t index = index_of(pairs, key);
    return index < pairs->count ? pairs->each[index].value : NULL;
}

void pairs_free(struct pairs *pairs)
{
    while (pairs->count > 0)
        free((char *)pairs->each[--pairs->count].key);
}

static char *trim(char *text)
{
    text += strspn(text, SPACE);
    for (size_t length = strlen(text); length > 0 && strchr(SPACE, text[length - 1]);)
        text[--length] = '\0';
    return text;
}

/* A percent sign that encodes nothing, or NUL, stands for itself. */
static char *percent_decode(char *text)
{
    char *to = text;
    for (const char *from = text; *from;) {
        const int byte = *from == '%' ? parse_hex_byte(from + 1) : 0;
        *to++ = (char)(byte > 0 ? byte : *from);
        from += byte > 0 ? 3 : 1;
    }
    *to = '\0';
    return text;
}

static int parse(struct pairs *pairs, const char *text, bool is_list, struct reason *why)
{
    CLEANUP(free_pointer) char *copy = strdup(text);
    int error = copy ? 0 : -ENOMEM;
    char *rest = copy;
    for (unsigned number = 1; rest && error == 0; number++) {
        char *value = trim(strsep(&rest, is_list ? "," : "\n"));
        if (!value[0] || (!is_list && value[0] == '#'))
            continue;
        char *const key = trim(strsep(&value, is_list ? "=" : ":"));
        if (!value || !key[0])
            return is_list ? explain(why, -EINVAL, "its entry %u is not KEY=VALUE", number)
                           : explain(why, -EINVAL, "its line %u is not \"Name: value\"", number);
        value = trim(value);
        error = is_list ? pairs_set(pairs, percent_decode(key), percent_decode(value))
                        : pairs_set(pairs, key, value);
    }
    if (error == -E2BIG)
        return explain(why, error, "it has over %d entries", PAIRS_MAX);
    return error < 0 ? explain_errno(why, error, "it cannot be read") : 0;
}

int pairs_parse_list(struct pairs *pairs, const char *text, struct reason *why)
{
    return parse(pairs, text, true, why);
}

int pairs_parse_lines(struct pairs *pairs, const char *text, struct reason *why)
{
    const char *const after_byte_order_mark = parse_after_prefix(text, "\xef\xbb\xbf");
    return parse(pairs, after_byte_order_mark ? after_byte_order_mark : text, false, why);
}
