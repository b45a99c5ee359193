/* Telling which Perl a process has. */
#include "collector/runtime/perl/perl.h"

bool perl_identify(struct process_memory memory, uint64_t symbols[PERL_SYMBOLS],
                   struct runtime_load *load, uint8_t *version)
{
    struct {
        uint32_t bits, count, offset;
    } values = {0};
    *version = 0;
    process_read(memory, symbols[PERL_MINOR_VERSION], version, sizeof *version);
    if (symbols[PERL_THREAD_VALUES])
        process_read(memory, symbols[PERL_THREAD_VALUES], &values, sizeof values);
    for (size_t i = 0; symbols[PERL_THREAD_KEY] && i < COUNT_OF(perl_layouts); i++)
        if (perl_layouts[i].version == *version) {
            *(struct perl_load *)load =
                (struct perl_load){perl_layouts[i], values.offset, symbols[PERL_FIRST_INTERPRETER],
                                   symbols[PERL_THREAD_KEY]};
            process_read(memory,
                         symbols[PERL_OPS] + perl_layouts[i].eval_block_op * sizeof(uint64_t),
                         &symbols[PERL_EVAL_BLOCK], sizeof(uint64_t));
            return true;
        }
    return false;
}
