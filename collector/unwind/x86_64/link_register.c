/* There is no link register. */
#include "collector/unwind/link_register.h"

void arch_recover_link(struct copy_walk *leaf, struct registers *registers)
{
    (void)leaf, (void)registers;
}
