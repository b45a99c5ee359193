/* Readable names, and the stack that making them takes. */
#include "collector/base/common.h"
#include "collector/symbol/demangle.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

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
     "std::tuple<int&&>::tuple<int, true, true>"},
    {"_Z4pickIiTnNSt9enable_ifILb1EiE4typeELi0EEvT_", "pick<int, 0>"},
    {"_Z4pickIiTnNSt9enable_ifILb1E", "pick<...>"},
    {"_ZSt12construct_atIiJRKiEQaant20is_unbounded_array_vIT_ErqXgsnwcvPvLi0E_S2_pispcl7"
     "declvalIT0_EEEEEPS2_S5_DpOS4_",
     "std::construct_at<int, int const&>"},
    /* From Clang 19. */
    {"_ZN2db4scanIiQ5SmallIT_EEEvS1_", "db::scan<int>"},
    {"_ZN2db5mergeITkNS_5SmallElEEvT_", "db::merge<long>"},
    {"_ZN2db5fixedITnDaLi100000EEEvv", "db::fixed<100000>"},
    {"_ZN2db3BoxIiEF4pokeES1_Q5SmallIT_E", "db::Box<int>::poke"},
    {"_ZNH2db1S1fERS0_", "db::S::f"},
    {"_ZN2db4bitsIDB17_EEvT_", "db::bits<_BitInt<17> >"},
    {"_ZZN2db5mergeITkSt14convertible_toIlEiTnDaLi5EQrQT__XplfL1p_Li1ENRSt7same_asIS2_ETSt6"
     "vectorIS2_SaIS2_EEEEEvS2_EN1L1gES4_IiSaIiEE",
     "db::merge<int, 5>(int)::L::g"},
    /* Its last argument refers back into the constraint. */
    {"_Z1fITk1CIN1a1bEESsS2_Evv", "f<std::string, a::b>"},
    {"_Dmain", "D main"},
    {"_D4grid5relaxFAdiZd", "grid.relax"},
    {"_D3std5stdio4File4tellMxFNdNeZ12__dgliteral3MFNaNbNfZAxa",
     "std.stdio.File.tell.__dgliteral3"},
    {"_D3std6digest3sha__T3SHAVki1024Vki256ZQs__T12T_SHA2_16_"
     "79TmZQrFNaNbNiNfiKG16mmmmKmmmmKmmZv",
     "std.digest.sha.SHA!(1024u, 256u).SHA.T_SHA2_16_79!(ulong).T_SHA2_16_79"},
    {"_D3std5range10primitives__T7putCharTDFNaNbNfAxaZvTxwZQBaFNaNfKQBaxwZv",
     "std.range.primitives.putChar!(void delegate(const(char)[]), const(dchar)).putChar"},
    {"camlStdlib__List__map_123", "Stdlib.List.map_123"},
    {"camlStdlib__List.map_123", "Stdlib.List.map_123"},
    {"camlStdlib__bytes__$2b$2b_2205", "Stdlib.bytes.++_2205"},
    {"camlGrid__entry", "Grid.entry"},
    {"__grid_MOD_relax", "grid::relax"},
    {"__grid_MOD_relax.constprop.0", "grid::relax"},
    {"_QMgridFsolvePrelax", "grid::solve::relax"},
    /* C names that are much like those. */
    {"_DYNAMIC", "_DYNAMIC"},
    {"_D3Draw", "_D3Draw"},
    {"_D4grid", "_D4grid"},
    {"_Dmainloop", "_Dmainloop"},
    {"camlCase", "camlCase"},
    {"camlHelper__init", "camlHelper__init"},
    {"caml_alloc__small_2", "caml_alloc__small_2"},
    {"__USE_MOD_TABLE", "__USE_MOD_TABLE"},
    {"__fast_MOD_N", "__fast_MOD_N"},
    {"_QPush", "_QPush"},
    {"_Quit", "_Quit"},
    {"solve_", "solve_"},
    {"_ZZ4mainENKUlvE_clEv", "main::{lambda()#1}::operator()"},
    {"_ZN4core3ptr13drop_in_place17h0123456789abcdefE.llvm.42", "core::ptr::drop_in_place"},
    {"_ZN3app4main28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE", "app::main::{{closure}}"},
    {"_RNvNtC3app10CFGBuilder8new_edge", "app::CFGBuilder::new_edge"},
    {"_RNvMINtC1a1bFGzzzzzzzzz_EuEu1f", "_RNvMINtC1a1bFGzzzzzzzzz_EuEu1f"},
    {"_RNvNtCs1234_5orbit7physics4pull", "orbit::physics::pull"},
};

static void test_known_names(void **state)
{
    (void)state;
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
        {"_Z1fI", "P", "i", ""},           {"_Z1fI", "1aI", "i", "E"},
        {"_Z1fI", "J", "i", "E"},          {"_Z1fI", "F", "i", "vE"},
        {"_Z", "Z", "1f", "E1g"},          {"_Z1fIX", "ng", "Li1E", ""},
        {"_Z1fI", "1aIRT_E", "i", ""},     {"_RINvC1a1b", "R", "u", ""},
        {"_R", "Nv", "C1a", "1b"},         {"_Z1fITnDa", "1aI", "i", "E"},
        {"_Z1fIiQ", "nt", "T_", ""},       {"_D1a", "P", "i", ""},
        {"_D__T1aT", "S__T1aT", "i", "Z"}, {"_D__T1aT", "PF", "i", "Zv"},
        {"_D1a", "FS1a", "i", "Z1a"},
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

static void test_exponential_constrained_name_is_cut_short(void **state)
{
    (void)state;
    struct task task = {.mangled = "_Z1fITnDaLi1E1aIiiE"};
    for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *digit; digit++) {
        char argument[16];
        snprintf(argument, sizeof(argument), "S0_IS%c_S%c_E", *digit, *digit);
        repeat(&task, argument, 1);
    }
    repeat(&task, "Evv", 1);
    run_on_small_stack(&task);
    assert_memory_equal(task.name, "f<1, a<int, int>, ", strlen("f<1, a<int, int>, "));
}

/* Each argument is an array whose key and value are both the one before it. */
static void test_exponential_d_name_is_cut_short(void **state)
{
    (void)state;
    struct task task = {.mangled = "_D__T1fTHPiPi"};
    repeat(&task, "THQhQj", 100);
    repeat(&task, "Z1fFZv", 1);
    run_on_small_stack(&task);
    assert_memory_equal(task.name, "f!(int*[int*], ", strlen("f!(int*[int*], "));
    assert_string_equal(task.name + strlen(task.name) - strlen("..."), "...");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_known_names),
        cmocka_unit_test(test_long_name_is_demangled),
        cmocka_unit_test(test_deep_names_fit_the_stack),
        cmocka_unit_test(test_exponential_name_is_cut_short),
        cmocka_unit_test(test_exponential_constrained_name_is_cut_short),
        cmocka_unit_test(test_exponential_d_name_is_cut_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
