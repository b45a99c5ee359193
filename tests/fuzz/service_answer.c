/* What a service sends to the daemon. */
#include "daemon/serve/answer.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(free_pointer) char *bytes = memcpy(malloc(size), data, size);
    struct answer answer;
    if (answer_parse(bytes, size, size % 2, &answer) < 0)
        return 0;
    assert(answer.status == 200 || (answer.status >= 400 && answer.status < 600));
    assert(answer.body + answer.body_size == bytes + size);
    assert(memcmp(answer.body, data + size - answer.body_size, answer.body_size) == 0);
    for (size_t i = 0; i < ANSWER_HEADER_COUNT; i++)
        assert(!answer.headers[i] || !strpbrk(answer.headers[i], "\r\n"));
    return 0;
}
