/* The self-test of libunwind passes with the installed version, and notices one that has changed.
 */
#include "collector/unwind/known_table.h"

#include <errno.h>
#include <libunwind.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/wait.h>

#include <cmocka.h>

#define JOIN(prefix, name) JOIN_EXPANDED(prefix, name)
#define JOIN_EXPANDED(prefix, name) prefix##name
#define SEARCH(prefix) JOIN(prefix, UNW_OBJ(dwarf_search_unwind_table))

typedef int table_search(unw_addr_space_t, unw_word_t, unw_dyn_info_t *, unw_proc_info_t *, int,
                         void *);
table_search SEARCH(__real_), SEARCH(__wrap_);

static enum change { NO_CHANGE, SMALLER_RECORD, OTHER_FUNCTION, NOTHING_FOUND } change;

int SEARCH(__wrap_)(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table,
                    unw_proc_info_t *info, int need_unwind_info, void *argument)
{
    if (change == NOTHING_FOUND)
        return -UNW_ENOINFO;
    const int error = SEARCH(__real_)(space, ip, table, info, need_unwind_info, argument);
    if (change == SMALLER_RECORD)
        info->unwind_info_size = 8;
    if (change == OTHER_FUNCTION)
        info->start_ip -= 4;
    return error;
}

static void ignore_rule(void *context, uint64_t start, uint64_t limit, const struct rule *rule)
{
    (void)context, (void)start, (void)limit, (void)rule;
}

/* A process tests only once, so each case has its own. */
static void check(enum change wanted, enum table_support expected)
{
    const pid_t child = fork();
    if (child == 0) {
        change = wanted;
        const int error = table_reader_get()->learn(&known_table.tables, known_table.rows[0].start,
                                                    ignore_rule, NULL);
        _exit(error == (expected == TABLES_MISREAD ? -ENOTSUP : 0) ? (int)table_reader_support()
                                                                   : 99);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, W_EXITCODE(expected, 0));
}

static void test_installed_version(void **state)
{
    (void)state;
    check(NO_CHANGE, TABLES_SUPPORTED);
}

static void test_changed_versions(void **state)
{
    (void)state;
    check(SMALLER_RECORD, TABLES_UNFILTERED);
    check(OTHER_FUNCTION, TABLES_MISREAD);
    check(NOTHING_FOUND, TABLES_MISREAD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_installed_version),
        cmocka_unit_test(test_changed_versions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
