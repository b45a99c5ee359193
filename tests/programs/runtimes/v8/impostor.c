/* Exports the version of a V8 that does not exist. */
#include <unistd.h>

int major __asm__("_ZN2v88internal7Version6major_E") = 99;
int minor __asm__("_ZN2v88internal7Version6minor_E") = 1;

int main(void)
{
    return pause();
}
