/* C functions with names that are not C's. */
volatile int sink;

void camlGrid__relax_12(void)
{
    sink = 1;
}

void __grid_MOD_relax(void)
{
    sink = 2;
}

void _D4grid5relaxFZv(void)
{
    sink = 3;
}

/* Mangled in some way that is yet to be invented. */
void future(void) __asm__("_ZN2db6futureIYY9EEvv");
void future(void)
{
    sink = 4;
}
