/* The checks of Host, Authorization and Sec-Fetch headers. Nothing here allocates. */
#include "web/guard.h"

#include "collector/base/parse.h"
#include "collector/base/settings.h"

#include <arpa/inet.h>
#include <resolv.h>
#include <string.h>

enum { HOST_MAX = 272, CREDENTIALS_MAX = 1024 };

static bool is_port_or_nothing(const char *text)
{
    return *text == '\0' || (*text == ':' && text[1 + strspn(text + 1, "0123456789")] == '\0');
}

bool guard_host_is_local(const char *host)
{
    /* Browsers always send one. */
    if (!host)
        return true;
    char name[HOST_MAX];
    if (parse_text(host, name, sizeof name) < 0)
        return false;
    const bool bracketed = name[0] == '[';
    char *const end = name + strcspn(name, bracketed ? "]" : ":");
    if ((bracketed && *end != ']') || !is_port_or_nothing(end + bracketed))
        return false;
    *end = '\0';
    struct in6_addr address;
    if (inet_pton(bracketed ? AF_INET6 : AF_INET, name + bracketed, &address) == 1)
        return true;
    if (end > name && end[-1] == '.')
        end[-1] = '\0';
    const char *const last_dot = strrchr(name, '.');
    return !bracketed && parse_is_word(last_dot ? last_dot + 1 : name, "localhost");
}

/* Both are padded to one length, and every byte is compared. */
static bool equals_token(const char *offered, size_t size, const char *token)
{
    char padded_offer[TOKEN_MAX] = {0};
    char padded_token[TOKEN_MAX] = {0};
    if (size >= TOKEN_MAX || memchr(offered, '\0', size))
        return false;
    memcpy(padded_offer, offered, size);
    /* Past its end, the token's NUL is read again and again. */
    for (size_t i = 0, at = 0; i < TOKEN_MAX; i++) {
        padded_token[i] = token[at];
        at += token[at] != '\0';
    }
    volatile unsigned char difference = 0;
    for (size_t i = 0; i < TOKEN_MAX; i++)
        difference |= (unsigned char)(padded_offer[i] ^ padded_token[i]);
    return difference == 0;
}

bool guard_token_matches(const char *authorization, const char *token)
{
    if (!authorization)
        return false;
    const char *const bearer = parse_after_prefix(authorization, "bearer ");
    const char *const basic = parse_after_prefix(authorization, "basic ");
    char text[CREDENTIALS_MAX];
    if ((!bearer && !basic) || parse_text(bearer ? bearer : basic, text, sizeof text) < 0)
        return false;
    if (bearer)
        return equals_token(text, strlen(text), token);
    char pair[CREDENTIALS_MAX];
    const int size = b64_pton(text, (unsigned char *)pair, sizeof pair);
    const char *const colon = size > 0 ? memchr(pair, ':', (size_t)size) : NULL;
    return colon && equals_token(colon + 1, (size_t)(pair + size - colon - 1), token);
}

bool guard_is_cross_site(const char *fetch_site, const char *fetch_destination)
{
    return fetch_site && parse_is_word(fetch_site, "cross-site") &&
           !(fetch_destination && parse_is_word(fetch_destination, "document"));
}
