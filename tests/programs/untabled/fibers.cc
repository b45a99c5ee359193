// Stays busy in a fiber, which is started in the way that the argument names.
#include <boost/context/fiber.hpp>

#include <cstdint>
#include <cstdlib>
#include <string>
#include <ucontext.h>

extern "C" {

static volatile bool stopping;

__attribute__((noipa)) void fiber_leaf()
{
    while (!stopping) {
    }
}

__attribute__((noipa)) void fiber_body()
{
    fiber_leaf();
    __asm__ volatile("");
}

#ifdef __x86_64__
// Each takes the top of a new stack. Small coroutine libraries start a fiber in these ways.
void start_by_call(void *), start_with_exit_function(void *), start_with_null(void *),
    start_with_garbage(void *);
__asm__(R"(
    .text
start_by_call:
    mov %rdi, %rsp
    xor %ebp, %ebp
    call fiber_body
    ud2
start_with_exit_function:
    lea fiber_exit(%rip), %rax
    jmp 1f
start_with_null:
    xor %eax, %eax
    jmp 1f
start_with_garbage:
    lea some_data(%rip), %rax
1:  mov %rdi, %rsp
    push %rax
    jmp fiber_body

before_fiber_exit:
    .cfi_startproc
    ret
    .cfi_endproc
    .type fiber_exit, @function
fiber_exit:
    .cfi_startproc
    call abort@PLT
    .cfi_endproc
    .size fiber_exit, . - fiber_exit
    .pushsection .data
some_data:
    .quad 0
    .popsection
)");
#endif
}

enum { STACK_BYTES = 256 << 10 };

static void make_context(char *stack)
{
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stack, 0, STACK_BYTES};
    context.uc_link = nullptr;
    makecontext(&context, fiber_body, 0);
    setcontext(&context);
}

int main(int, char **argv)
{
    const std::string way = argv[1];
    alignas(16) static char stack[STACK_BYTES + 64];
    alignas(16) char within_own_stack[STACK_BYTES];
    if (way == "makecontext")
        make_context(stack);
    if (way == "makecontext_within")
        make_context(within_own_stack);
    if (way == "boost")
        boost::context::fiber([](boost::context::fiber &&caller) {
            fiber_body();
            return std::move(caller);
        }).resume();
#ifdef __x86_64__
    auto *const top = reinterpret_cast<uintptr_t *>(stack + STACK_BYTES);
    if (way == "call")
        start_by_call(top);
    top[0] = 1;
    if (way == "exit_function")
        start_with_exit_function(top);
    if (way == "null")
        start_with_null(top);
    if (way == "garbage")
        start_with_garbage(top);
#endif
    return 1;
}
