# shellcheck shell=bash
cc -O2 -fopenmp -xc - -o main <<'END'
#include <stdio.h>
int main(void)
{
    long sum = 0;
#pragma omp parallel for reduction(+ : sum) num_threads(8) schedule(dynamic, 1000)
    for (long i = 0; i < 200000000; i++)
        sum += i % 7;
    printf("%ld\n", sum);
}
END
run ./main
