/* PPROFD_FAMILY, which any program may have changed: a key is taken whole or not at all, only for
 * its own address, and reads back as it was written. */
#include "collector/channel/family_key.h"

#include "collector/base/common.h"

#include <assert.h>
#include <string.h>

static const char address[] = "127.0.0.1:6060";

static void check_reads_back(const struct family_key *key, const char *listen_text)
{
    char text[FAMILY_TEXT_MAX];
    struct family_key again;
    family_key_format(key, text);
    const bool parsed = family_key_parse(text, listen_text, &again);
    assert(parsed && memcmp(&again, key, sizeof again) == 0);
    const bool parsed_elsewhere = family_key_parse(text, "127.0.0.1:6061", &again);
    assert(!parsed_elsewhere);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(free_pointer) char *text = strndup((const char *)data, size);
    const struct family_key before = {.name = 1, .secret = {2, 3}, .listen_hash = 4};
    struct family_key key = before;
    if (family_key_parse(text, NULL, &key))
        check_reads_back(&key, NULL);
    else
        assert(memcmp(&key, &before, sizeof key) == 0);

    const int error = family_key_create(&key, address);
    assert(error == 0);
    const uint64_t listen_hash = key.listen_hash;
    memcpy(&key, data, MINIMUM(size, sizeof key));
    key.listen_hash = listen_hash;
    check_reads_back(&key, address);
    return 0;
}
