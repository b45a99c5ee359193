/* Code that no symbol covers, next to symbols that would be easy to blame. */
    .text
    .globl sized, sizeless, bare, __alias_of_sized
    .type sized, @function
    .type __alias_of_sized, @function
__alias_of_sized:
sized:
    .fill 16, 1, 0x90
    .size sized, 16
    .size __alias_of_sized, 16

    .type sizeless, @function
sizeless:
    .cfi_startproc
    .fill 32, 1, 0x90
    .cfi_endproc

bare:
    .fill 16, 1, 0x90

    .section .note.GNU-stack, "", @progbits
