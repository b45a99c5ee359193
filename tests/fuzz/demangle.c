/* Any symbol's name: its readable form is text that fits. */
#include "collector/symbol/demangle.h"
#include "collector/base/common.h"
#include "collector/symbol/cxx_rewrite.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char symbol[SYMBOL_NAME_MAX] = "", name[SYMBOL_NAME_MAX];
    if (size > 0)
        memcpy(symbol, data, MINIMUM(size, sizeof symbol - 1));
    readable_name(symbol, name);
    assert(strnlen(name, sizeof name) < sizeof name && (name[0] || !symbol[0]));
    /* Most names that libiberty takes would never get this far. */
    if (cxx_rewrite(symbol, CXX_WITH_EXPRESSIONS, name))
        assert(strnlen(name, sizeof name) < sizeof name);
    return 0;
}
