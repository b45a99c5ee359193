/* embed LIBRUBY ARGUMENT... loads Ruby and runs it. With no arguments it spins, and with FUTURE it
 * exports what Ruby does, with a version that has no layout. */
#include <dlfcn.h>
#include <stdint.h>

#ifdef FUTURE
const int ruby_api_version[] = {9, 1, 0};
uintptr_t rb_cISeq;
#endif

int main(int count, char **arguments)
{
    for (volatile unsigned i = 0; count == 1; i++)
        continue;
    void *const ruby = dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL);
    if (!ruby)
        return 1;
    ((void (*)(void *))dlsym(ruby, "ruby_init_stack"))(&count);
    ((void (*)(void))dlsym(ruby, "ruby_init"))();
    void *const node =
        ((void *(*)(int, char **))dlsym(ruby, "ruby_options"))(count - 1, arguments + 1);
    return ((int (*)(void *))dlsym(ruby, "ruby_run_node"))(node);
}
