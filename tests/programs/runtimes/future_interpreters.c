/* Exports what PHP and Perl do, with versions that have no layout. */
#include <stdint.h>

static const uint32_t core_module[2] = {0, 20990101};
static const void *const modules[] = {core_module};
const void *module_registry[7] = {[2] = modules};
uint64_t executor_globals[256], zend_ce_generator;

const uint8_t PL_version = 98;
uint64_t PL_curinterp, PL_thr_key;

void execute_ex(void)
{
    for (volatile unsigned i = 0;; i++)
        continue;
}

void Perl_runops_standard(void)
{
    execute_ex();
}

int main(void)
{
    Perl_runops_standard();
}
