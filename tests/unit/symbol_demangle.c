/* Readable names, and the stack that making them takes. */
#include "collector/base/common.h"
#include "collector/symbol/demangle.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

static void test_known_names(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"main", "main"},
        {"", ""},
        {"_start", "_start"},
        {"_Zebra", "_Zebra"},
        {"parse.part.0.cold", "parse"},
        {"__GI__IO_puts.cold", "_IO_puts"},
        {"parse.cold", "parse"},
        {"main.partition.func1", "main.partition.func1"},
        {"_ZN2ns5thingEi.isra.0", "ns::thing"},
        {"_ZNK6shapes4GridIlE4fillEl", "shapes::Grid<long>::fill"},
        {"_ZNSt5tupleIJOiEEC2IJiELb1ETnNSt9enable_ifIXclsr4_TCCIXT0_EEE29__is_implicitly_"
         "constructibleIDpT_EEEbE4typeELb1EEEDpOS4_",
         "std::tuple<int&&>::tuple<...>"},
        {"_Z4pickIiTnNSt9enable_ifILb1EiE4typeELi0EEvT_", "pick<...>"},
        {"_ZSt12construct_atIiJRKiEQaant20is_unbounded_array_vIT_ErqXgsnwcvPvLi0E_S2_pispcl7"
         "declvalIT0_EEEEEPS2_S5_DpOS4_",
         "std::construct_at<...>"},
        {"_ZZ4mainENKUlvE_clEv", "main::{lambda()#1}::operator()"},
        {"_ZN4core3ptr13drop_in_place17h0123456789abcdefE.llvm.42", "core::ptr::drop_in_place"},
        {"_ZN3app4main28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE",
         "app::main::{{closure}}"},
        {"_RNvNtC3app10CFGBuilder8new_edge", "app::CFGBuilder::new_edge"},
        {"_RNvMINtC1a1bFGzzzzzzzzz_EuEu1f", "_RNvMINtC1a1bFGzzzzzzzzz_EuEu1f"},
        {"_RNvNtCs1234_5orbit7physics4pull", "orbit::physics::pull"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char name[SYMBOL_NAME_MAX];
        readable_name(cases[i][0], name);
        assert_string_equal(name, cases[i][1]);
    }
}

struct task {
    char mangled[SYMBOL_NAME_MAX];
    char name[SYMBOL_NAME_MAX];
};

static void repeat(struct task *task, const char *text, size_t count)
{
    while (count-- > 0) {
        const size_t length = strlen(task->mangled);
        snprintf(task->mangled + length, sizeof(task->mangled) - length, "%s", text);
    }
}

static void *demangle_task(void *context)
{
    struct task *const task = context;
    readable_name(task->mangled, task->name);
    return NULL;
}

static void run_on_small_stack(struct task *task)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 2 * MIB);
    assert_int_equal(pthread_create(&thread, &attributes, demangle_task, task), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

static void test_long_name_is_demangled(void **state)
{
    (void)state;
    struct task task = {.mangled = "_ZN"};
    repeat(&task, "9namespace", 200);
    repeat(&task, "4lastEv", 1);
    run_on_small_stack(&task);
    assert_non_null(strstr(task.name, "namespace::namespace::last"));
}

static void test_deep_names_fit_the_stack(void **state)
{
    (void)state;
    static const char *const shapes[][4] = {
        {"_Z1fI", "P", "i", ""},       {"_Z1fI", "1aI", "i", "E"},   {"_Z1fI", "J", "i", "E"},
        {"_Z1fI", "F", "i", "vE"},     {"_Z", "Z", "1f", "E1g"},     {"_Z1fIX", "ng", "Li1E", ""},
        {"_Z1fI", "1aIRT_E", "i", ""}, {"_RINvC1a1b", "R", "u", ""}, {"_R", "Nv", "C1a", "1b"},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const size_t most = (SYMBOL_NAME_MAX - 32) / (strlen(shapes[i][1]) + strlen(shapes[i][3]));
        for (size_t depth = most; depth > 16; depth = depth * 3 / 4) {
            struct task task = {0};
            repeat(&task, shapes[i][0], 1);
            repeat(&task, shapes[i][1], depth);
            repeat(&task, shapes[i][2], 1);
            repeat(&task, shapes[i][3], depth);
            repeat(&task, "E", 1);
            run_on_small_stack(&task);
            assert_in_range(strlen(task.name), 1, SYMBOL_NAME_MAX - 1);
        }
    }
}

/* Each argument names the one before it twice. */
static void test_exponential_name_is_cut_short(void **state)
{
    (void)state;
    struct task task = {.mangled = "_Z1fI1aIiiE"};
    for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *digit; digit++) {
        char argument[16];
        snprintf(argument, sizeof(argument), "S0_IS%c_S%c_E", *digit, *digit);
        repeat(&task, argument, 1);
    }
    repeat(&task, "Evv", 1);
    run_on_small_stack(&task);
    assert_string_equal(task.name + SYMBOL_NAME_MAX - sizeof("..."), "...");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_known_names),
        cmocka_unit_test(test_long_name_is_demangled),
        cmocka_unit_test(test_deep_names_fit_the_stack),
        cmocka_unit_test(test_exponential_name_is_cut_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
