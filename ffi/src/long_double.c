/* What Rust cannot do with a long double: take it by value, return it, and compute with it. */

#include <stdint.h>

typedef struct {
    uint64_t words[2];
} bits;

typedef union {
    bits bits;
    long double number;
} either;

_Static_assert(sizeof(long double) == sizeof(bits), "a long double has 16 bytes");

static bits to_bits(long double number) {
    either value = {{{0, 0}}};
    value.number = number;
    return value.bits;
}

static long double to_number(bits raw) { return (either){raw}.number; }

#define REDUCTION(name, result)                              \
    bits rushmem_long_double_##name(bits left, bits right) { \
        long double a = to_number(left), b = to_number(right); \
        return to_bits(result);                              \
    }

REDUCTION(sum, a + b)
REDUCTION(product, a * b)
REDUCTION(min, b < a || a != a ? b : a)
REDUCTION(max, b > a || a != a ? b : a)

#define WEAK_NAME(name) __typeof__(p##name) name __attribute__((weak, alias("p" #name)))

void bits_shmem_longdouble_p(long double *dest, bits value, int pe);
void bits_shmem_ctx_longdouble_p(void *ctx, long double *dest, bits value, int pe);
bits bits_shmem_longdouble_g(const long double *source, int pe);
bits bits_shmem_ctx_longdouble_g(void *ctx, const long double *source, int pe);

void pshmem_longdouble_p(long double *dest, long double value, int pe) {
    bits_shmem_longdouble_p(dest, to_bits(value), pe);
}

void pshmem_ctx_longdouble_p(void *ctx, long double *dest, long double value, int pe) {
    bits_shmem_ctx_longdouble_p(ctx, dest, to_bits(value), pe);
}

long double pshmem_longdouble_g(const long double *source, int pe) {
    return to_number(bits_shmem_longdouble_g(source, pe));
}

long double pshmem_ctx_longdouble_g(void *ctx, const long double *source, int pe) {
    return to_number(bits_shmem_ctx_longdouble_g(ctx, source, pe));
}

WEAK_NAME(shmem_longdouble_p);
WEAK_NAME(shmem_ctx_longdouble_p);
WEAK_NAME(shmem_longdouble_g);
WEAK_NAME(shmem_ctx_longdouble_g);
