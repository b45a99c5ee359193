/* Symbols with no size, and code that no symbol covers, next to symbols that would be easy to
 * blame. The comment on each run of bytes is its name. */
#define RUN .fill 16, 1, 0x90;
    .text
    .globl sized, __alias_of_sized, sizeless, second_entry, bare, last
    .type sized, @function
    .type __alias_of_sized, @function
    .type sizeless, @function
__alias_of_sized:
sized:
    RUN /* sized */
label_in_sized:
    RUN /* sized */
    .size sized, 32
    .size __alias_of_sized, 32
    RUN /* nothing */

sizeless:
    .cfi_startproc
    RUN /* sizeless */
loop_in_sizeless:
    RUN /* sizeless */
second_entry:
    RUN /* second_entry */
    .cfi_endproc
    RUN /* nothing */

bare:
    RUN /* bare */
"$d":
    RUN /* bare */
bare.loop:
    RUN /* bare */
private:
    RUN /* private, stripped bare */
    .cfi_startproc
    RUN /* nothing */
    .cfi_endproc
    RUN /* nothing */

last:
    RUN /* last */

    .section .other, "ax", @progbits
    RUN /* nothing */

    .section .note.GNU-stack, "", @progbits
