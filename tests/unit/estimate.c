/* The estimators have the truth as their mean, over many seeds, and the spread that theory gives.
 */
#include "collector/channel/estimate.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { SEEDS = 1000, RATE_BYTES = 512 << 10, SAMPLES_PER_RUN = 20 };

struct errors {
    double sum;
    double squares;
};

static void add_error(struct errors *errors, int64_t estimate, int64_t truth)
{
    const double error = (double)estimate / (double)truth - 1;
    errors->sum += error;
    errors->squares += error * error;
}

static double spread(struct errors errors)
{
    return sqrt(errors.squares / SEEDS);
}

static void assert_unbiased(struct errors errors)
{
    assert_true(fabs(errors.sum / SEEDS) <= 4 * spread(errors) / sqrt(SEEDS));
}

static void series_agree_with_the_library(void **state)
{
    (void)state;
    for (int step = -400; step < 400; step++) {
        const double x = exp(step / 10.0);
        assert_true(fabs(chance_within(x) / -expm1(-x) - 1) < 1e-9);
        assert_true(x >= 1 || fabs(negative_log(x) / -log(x) - 1) < 1e-9);
    }
}

/* Blocks of one size, each after a block of another, so that a pattern could hide one of them. */
static struct weight allocate(int64_t size, int64_t count, uint64_t random)
{
    struct weight total = {0, 0};
    uint64_t left = allocation_gap(RATE_BYTES, &random);
    for (int64_t i = 0; i < 2 * count; i++) {
        if (!__builtin_sub_overflow(left, i % 2 ? size : size / 3 + 1, &left))
            continue;
        left = allocation_gap(RATE_BYTES, &random);
        const struct weight weight = allocation_weight(size, RATE_BYTES, &random);
        total.count += i % 2 * weight.count;
        total.amount += i % 2 * weight.amount;
    }
    return total;
}

static void allocations_are_unbiased(void **state)
{
    (void)state;
    const int64_t sizes[] = {4000, 100000, RATE_BYTES, 700000, 2000000};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const double chance = -expm1(-(double)sizes[i] / RATE_BYTES);
        const int64_t count = (int64_t)(SAMPLES_PER_RUN / chance);
        struct errors objects = {0}, bytes = {0};
        for (uint64_t seed = 0; seed < SEEDS; seed++) {
            const struct weight total = allocate(sizes[i], count, hash_word(seed + i * SEEDS));
            add_error(&objects, total.count, count);
            add_error(&bytes, total.amount, count * sizes[i]);
        }
        assert_unbiased(objects);
        assert_unbiased(bytes);
        assert_true(fabs(spread(bytes) / sqrt((1 - chance) / chance / (double)count) - 1) < 0.15);
    }
}

static void rate_of_one_is_exact(void **state)
{
    (void)state;
    uint64_t random = 0;
    for (int64_t size = 1; size < 100; size++) {
        const struct weight weight = allocation_weight(size, 1, &random);
        assert_true(allocation_gap(1, &random) == 0 && weight.count == 1 && weight.amount == size);
    }
}

static void waits_are_unbiased_and_few_are_kept(void **state)
{
    (void)state;
    enum { WAITS = 4000, STEP_NS = 50000, SPAN_INTERVALS = WAITS * STEP_NS / WAIT_INTERVAL_NS };
    struct errors counts = {0}, delays = {0};
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct wait_sampler sampler = {.random = hash_word(seed)};
        int64_t count = 0, delay_ns = 0, true_ns = 0, kept = 0;
        for (int64_t i = 0; i < WAITS; i++) {
            const int64_t ns = i % 2 ? 300 : STEP_NS;
            const struct weight weight = wait_weight(&sampler, ns, SECOND_NS + i * STEP_NS);
            assert_true(i >= WAIT_BURST || (weight.count == 1 && weight.amount == ns));
            count += weight.count;
            delay_ns += weight.amount;
            true_ns += ns;
            kept += weight.count > 0;
        }
        assert_true(kept < WAIT_BURST + 2 * SPAN_INTERVALS);
        add_error(&counts, count, WAITS);
        add_error(&delays, delay_ns, true_ns);
    }
    assert_unbiased(counts);
    assert_unbiased(delays);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(series_agree_with_the_library),
        cmocka_unit_test(allocations_are_unbiased),
        cmocka_unit_test(rate_of_one_is_exact),
        cmocka_unit_test(waits_are_unbiased_and_few_are_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
