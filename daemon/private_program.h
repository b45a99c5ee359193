/* Starting the programs in lib/pprofd/. */
#pragma once

/* As execv. In a bundle, the program runs on the bundle's dynamic linker and libraries. */
void private_program_execute(const char *path, char *const *arguments);
