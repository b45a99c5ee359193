/* An object with unwind tables refers to these, only so that a static link brings them in. Nothing
 * calls them by name. Hidden ones of our own keep libgcc_s.so out of a host that has none. */

void __aeabi_unwind_cpp_pr0(void);
void __aeabi_unwind_cpp_pr0(void)
{
}

void __aeabi_unwind_cpp_pr1(void) __attribute__((alias("__aeabi_unwind_cpp_pr0")));
void __aeabi_unwind_cpp_pr2(void) __attribute__((alias("__aeabi_unwind_cpp_pr0")));
