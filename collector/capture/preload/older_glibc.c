/* The headers of glibc 2.38 and later send these calls to new functions, which only add binary
 * numbers. Hidden ones of the same names keep the library loadable with glibc 2.34, as a bundle's
 * must be. No header is included, since it would rename the old functions here too. */

long old_strtol(const char *text, char **end, int base) __asm__("strtol");
unsigned long long old_strtoull(const char *text, char **end, int base) __asm__("strtoull");

long new_strtol(const char *text, char **end, int base) __asm__("__isoc23_strtol");
long new_strtol(const char *text, char **end, int base)
{
    return old_strtol(text, end, base);
}

unsigned long long new_strtoull(const char *text, char **end,
                                int base) __asm__("__isoc23_strtoull");
unsigned long long new_strtoull(const char *text, char **end, int base)
{
    return old_strtoull(text, end, base);
}
