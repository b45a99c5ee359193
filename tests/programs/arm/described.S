/* A thread's function that never returns, and that no symbol, call or push gives away. Only a table
 * can say where its frame is. -DSECTION names that table's section. */
	.syntax unified
	.thumb
	.cfi_sections SECTION

	.text
	.p2align 2
.Lstay:
	.cfi_startproc
	sub sp, #24
	.cfi_def_cfa_offset 24
	str lr, [sp, #4]
	.cfi_offset lr, -20
	mov lr, #0
1:	adds r0, #1
	b 1b
	.cfi_endproc

	.global main
	.type main, %function
main:
	push {r3, lr}
	adr r0, .Lstay
	adds r0, #1
	blx r0
	pop {r3, pc}
	.size main, . - main

	.section .note.GNU-stack, "", %progbits
