/* A dynamic program for 32-bit x86 that prints "ran", and needs no 32-bit development files. */
    .globl _start
_start:
    mov $4, %eax /* write */
    mov $1, %ebx
    push $0x0a6e6172
    mov %esp, %ecx
    mov $4, %edx
    int $0x80
#ifdef LINGERS
    /* A brief sleep and a long loop, for ever. */
1:  push $1000000
    push $0
    mov $162, %eax /* nanosleep */
    mov %esp, %ebx
    xor %ecx, %ecx
    int $0x80
    add $8, %esp
    mov $2000000, %ecx
2:  dec %ecx
    jnz 2b
    jmp 1b
#endif
    mov $1, %eax /* exit */
    xor %ebx, %ebx
    int $0x80
