/* Multiplies, divides and takes powers of large numbers with GMP, for ever. */
#include <gmp.h>

__attribute__((noinline)) static void calculate(gmp_randstate_t random, mp_bitcnt_t bits)
{
    mpz_t a, b, product, result;
    mpz_inits(a, b, product, result, NULL);
    mpz_urandomb(a, random, bits);
    mpz_urandomb(b, random, bits);
    mpz_setbit(b, 0);
    for (mp_bitcnt_t done = 0; done < 1 << 20; done += bits) {
        mpz_mul(product, a, b);
        mpz_tdiv_q(result, product, b);
    }
    mpz_gcd(result, a, b);
    mpz_sqrt(result, product);
    mpz_powm_ui(result, a, 65537, b);
    mpz_clears(a, b, product, result, NULL);
}

int main(void)
{
    gmp_randstate_t random;
    gmp_randinit_default(random);
    for (;;)
        for (mp_bitcnt_t bits = 256; bits <= 1 << 18; bits *= 4)
            calculate(random, bits);
}
