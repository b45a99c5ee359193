/* The link register is left unknown, so the walk fails there. */
#include "collector/unwind/link_register.h"

void arch_recover_link(struct copy_walk *leaf, struct registers *registers)
{
    (void)leaf, (void)registers;
}
