/* Host and Authorization headers: nothing passes without what makes it right. */
#include "web/guard.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(free_pointer) char *header = strndup((const char *)data, size);
    if (guard_host_is_local(header))
        assert(strcasestr(header, "localhost") ||
               header[strspn(header, "0123456789abcdefABCDEF.:[] \t\r\n\v\f")] == '\0');
    if (guard_token_matches(header, "Key"))
        assert(strcasestr(header, "basic") || strstr(header, "Key"));
    assert(!guard_token_matches(header, "Key") || !guard_token_matches(header, "Keys"));
    return 0;
}
