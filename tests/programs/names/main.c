/* Calls the code of inlined.c, from another unit or another file. */
#include <stddef.h>

void entry(char *text, const char *from, size_t size);

int main(int count, char **arguments)
{
    (void)arguments;
    char text[64];
    entry(text, "ready", (size_t)count + 5);
    return 0;
}
