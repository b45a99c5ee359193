/* Needs no headers, so that it builds for any architecture. */
int first_import(int value);
int second_import(int value);

static inline __attribute__((always_inline)) int inner(int value)
{
    return first_import(value) * 3;
}

int outer(int value)
{
    return second_import(inner(value)) + 1;
}
