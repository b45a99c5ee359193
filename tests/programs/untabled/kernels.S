/* x86-64 functions in the styles of hand-written assembly, with no unwind table or a wrong one.
 * Each takes a number of rounds, and a function that some of them call. */
#define FUNCTION(name) .globl name; .type name, @function; .p2align 4; name:
#define END(name) .size name, . - name
#define SPIN 9: dec %rdi; jnz 9b

    .text
FUNCTION(plain)
    SPIN
    ret
END(plain)

/* Its caller's frame can only be found from the rbp that it saved. */
FUNCTION(saving)
    push %rbx
    push %rbp
    sub $40, %rsp
    xor %ebp, %ebp
    xor %ebx, %ebx
    SPIN
    add $40, %rsp
    pop %rbp
    pop %rbx
    ret
END(saving)

/* Its frame is left as it was, so it holds the return addresses of earlier calls. */
FUNCTION(over_stale_frames)
    sub $1000, %rsp
    SPIN
    add $1000, %rsp
    ret
END(over_stale_frames)

/* As x86inc.asm aligns a frame, with the old stack pointer in the new frame. */
FUNCTION(aligned)
    push %rbp
    mov %rsp, %rax
    sub $200, %rsp
    and $-64, %rsp
    mov %rax, 128(%rsp)
    xor %eax, %eax
    mov %rdi, %rbp
    SPIN
    mov 128(%rsp), %rsp
    pop %rbp
    ret
END(aligned)

/* Or in a register, which a subroutine of its own leaves alone. */
FUNCTION(aligned_by_register)
    mov %rsp, %r11
    sub $200, %rsp
    and $-64, %rsp
    call subroutine
    mov %r11, %rsp
    ret
END(aligned_by_register)

FUNCTION(subroutine)
    SPIN
    ret
END(subroutine)

/* As GMP enters an unrolled loop. At the jump, the top of the stack is a stale return address. */
FUNCTION(computed_jump)
    sub $8, %rsp
    call 2f
    sub $8, %rsp
    SPIN
    lea 1f(%rip), %rax
    jmp *%rax
1:  add $16, %rsp
2:  ret
END(computed_jump)

FUNCTION(tail_calling)
    push %rbx
    SPIN
    pop %rbx
    mov $1, %edi
    jmp *%rsi
END(tail_calling)

FUNCTION(calling_back)
    push %rbp
    mov $1, %ebp
    call *%rsi
    pop %rbp
    ret
END(calling_back)

/* The path that comes first calls a function that never returns, and runs into the next one. */
FUNCTION(with_fatal_path)
    sub $24, %rsp
    SPIN
    test %rdi, %rdi
    jz 1f
    call abort@PLT
2:  ret
1:  add $24, %rsp
    jmp 2b
END(with_fatal_path)

FUNCTION(empty_table)
    .cfi_startproc
    push %rbp
    sub $992, %rsp
    xor %ebp, %ebp
    SPIN
    add $992, %rsp
    pop %rbp
    ret
    .cfi_endproc
END(empty_table)

FUNCTION(partial_table)
    .cfi_startproc
    push %r12
    .cfi_adjust_cfa_offset 8
    push $0
    push $1
    SPIN
    add $16, %rsp
    pop %r12
    .cfi_adjust_cfa_offset -8
    ret
    .cfi_endproc
END(partial_table)

/* Its table takes a pointer to constants, which assembly keeps among its code, for the return
 * address. */
FUNCTION(pushing_constants)
    .cfi_startproc
    push %r12
    .cfi_adjust_cfa_offset 8
    lea constants(%rip), %rax
    push %rax
    push %rax
    SPIN
    add $16, %rsp
    pop %r12
    .cfi_adjust_cfa_offset -8
    ret
    .cfi_endproc
END(pushing_constants)
    .quad 0, 0
constants:
    .quad 1, 0, 0, 0

/* The rest never return. */
FUNCTION(sleeping)
    push %rbp
    sub $1000, %rsp
    xor %ebp, %ebp
1:  mov $34, %eax /* pause */
    syscall
    test %eax, %eax
    jnz 1b
    add $1000, %rsp
    pop %rbp
    ret
END(sleeping)

FUNCTION(endless)
    push %rbp
    sub $1000, %rsp
    xor %ebp, %ebp
1:  jmp 1b
END(endless)

/* Its frames together have more instructions than are read for one stack. */
FUNCTION(recursing)
    mov $100, %edi
1:  sub $8, %rsp
    dec %edi
    jz 2f
    call 1b
    .fill 4000, 1, 0x90
    add $8, %rsp
    ret
2:  call endless
    add $8, %rsp
    ret
END(recursing)

/* With no size, only the call to it shows where it begins. */
FUNCTION(endless_unsized)
    push %rbp
    sub $1000, %rsp
    xor %ebp, %ebp
1:  jmp 1b

/* Its cold part has a symbol like a function's, but begins with a frame. */
FUNCTION(split)
    sub $992, %rsp
    jmp split.cold
END(split)

FUNCTION(split.cold)
1:  jmp 1b
END(split.cold)

/* Calls a function with no symbol, whose start only this far-off instruction shows. */
FUNCTION(taking_from_afar)
    lea 1f(%rip), %rax
    push %rax
    call *%rax
    pop %rax
    ret
END(taking_from_afar)
    .fill 65536, 1, 0xcc
1:  push %rbp
    push %rbx
    sub $1000, %rsp
    mov %rsi, %rbx
    xor %ebp, %ebp
2:  mov $1000000000, %edi
    call *%rbx
    jmp 2b

/* Nothing shows how far it has moved the stack pointer. */
FUNCTION(hopeless)
    and $0x3f0, %edi
    sub %rdi, %rsp
    xor %ebp, %ebp
1:  jmp 1b
END(hopeless)

    .section .note.GNU-stack, "", @progbits
