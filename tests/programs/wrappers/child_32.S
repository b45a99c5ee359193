/* A dynamic program for 32-bit x86 that prints "ran", and needs no 32-bit development files. */
    .globl _start
_start:
    mov $4, %eax /* write */
    mov $1, %ebx
    push $0x0a6e6172
    mov %esp, %ecx
    mov $4, %edx
    int $0x80
    mov $1, %eax /* exit */
    xor %ebx, %ebx
    int $0x80
