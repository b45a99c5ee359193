/* A dump of one made-up thread, which is always awake, and ends once it has been asked. */
#include "collector/gather/dump.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { TID = 1, SLOT = 5, REQUEST = 77 };

static int64_t cpu_ns;
static int open_requests;
static bool was_asked;

static int64_t thread_cpu_ns(struct target *target, pid_t tid)
{
    (void)target, (void)tid;
    return was_asked ? -1 : ++cpu_ns;
}

/* As when a thread that /proc listed only now gets as far as announcing itself. */
static void give_slot(struct target *target)
{
    thread_table_set_slot(&target->threads, thread_table_find(&target->threads, TID), SLOT);
}

static int request_stack(struct target *target, struct target_thread *thread, enum urgency urgency)
{
    (void)target, (void)urgency;
    was_asked = thread->slot != NO_SLOT;
    open_requests += was_asked;
    return was_asked ? REQUEST : NO_REQUEST;
}

static void end_request(struct target *target, uint16_t slot, int request, bool withdrawn)
{
    (void)target, (void)withdrawn;
    assert_int_equal(slot, SLOT);
    assert_int_equal(request, REQUEST);
    open_requests--;
}

static void add(void *context, const struct sample *sample)
{
    (void)context, (void)sample;
}

static void note(void *context, pid_t pid, enum profile_kind kind, const char *text)
{
    (void)context, (void)pid, (void)kind, (void)text;
}

static void request_ends_in_the_slot_that_a_thread_gained_meanwhile(void **state)
{
    (void)state;
    static const struct target_operations operations = {.threads_max = 1,
                                                        .thread_cpu_ns = thread_cpu_ns,
                                                        .drain = give_slot,
                                                        .request_stack = request_stack,
                                                        .end_request = end_request};
    static struct channel channel;
    static struct modules modules;
    static struct gatherer gatherer = {
        .modules = &modules, .proc = -1, .sink = {.add = add, .note = note}};
    static struct target target = {.operations = &operations, .gatherer = &gatherer, .pid = 1};
    TAILQ_INIT(&gatherer.targets);
    assert_int_equal(gatherer_open(&gatherer), 0);
    assert_int_equal(target_open(&target, NULL, 0), 0);
    thread_table_add(&target.threads, TID, TID);
    target.channel = &channel;

    dump_threads(&gatherer, &(struct flush){0});
    assert_true(was_asked);
    assert_int_equal(open_requests, 0);

    target.channel = NULL;
    target_stop(&target);
    target_free(&target);
    gatherer_rest(&gatherer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(request_ends_in_the_slot_that_a_thread_gained_meanwhile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
