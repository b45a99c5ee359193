/* Exports what CPython does, with a version that has no layout. */
#include <stdint.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
const unsigned long Py_Version = 0x036300f0;
uint64_t _PyRuntime[1024] = {1};
uint64_t PyCode_Type[64];
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

int main(void)
{
    for (volatile unsigned i = 0;; i++)
        continue;
}
