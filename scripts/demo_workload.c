/* The program that scripts/demo profiles: three kinds of work, for a minute at most. It knows
 * nothing of the profiler. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { NUMBERS = 50000, PRIMES_BELOW = 150000, LIFETIME_SECONDS = 60 };

static uint32_t numbers[NUMBERS];

static int compare_numbers(const void *left, const void *right)
{
    const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static uint32_t sort_numbers(uint32_t seed)
{
    for (int i = 0; i < NUMBERS; i++)
        numbers[i] = seed = seed * 1664525 + 1013904223;
    qsort(numbers, NUMBERS, sizeof numbers[0], compare_numbers);
    return numbers[NUMBERS / 2];
}

static uint32_t count_primes(void)
{
    uint32_t count = 0;
    for (uint32_t candidate = 2; candidate < PRIMES_BELOW; candidate++) {
        uint32_t divisor = 2;
        while (divisor * divisor <= candidate && candidate % divisor != 0)
            divisor++;
        count += divisor * divisor > candidate;
    }
    return count;
}

static uint32_t checksum_numbers(void)
{
    uint32_t checksum = 0;
    for (int i = 0; i < NUMBERS; i++) {
        checksum ^= numbers[i];
        for (int bit = 0; bit < 32; bit++)
            checksum = checksum >> 1 ^ (checksum & 1 ? 0xedb88320 : 0);
    }
    return checksum;
}

int main(void)
{
    uint32_t result = 0;
    for (const time_t end = time(NULL) + LIFETIME_SECONDS; time(NULL) < end;) {
        result += sort_numbers(result);
        result += count_primes();
        result += checksum_numbers();
    }
    printf("%u\n", result);
    return 0;
}
