/* Every generic routine on every type that a compiler can tell apart. It is C11 and C++ alike. */

#include "check.h"

#define REAL(X) X(float, float) X(double, double)
#define SIGNED(X) X(int, int) X(long, long) X(longlong, long long)
#define UNSIGNED(X) X(uint, unsigned) X(ulong, unsigned long) X(ulonglong, unsigned long long)
#define SMALL(X) X(schar, signed char) X(uchar, unsigned char) X(short, short) X(ushort, unsigned short)
#define ALL(X) REAL(X) X(longdouble, long double) X(char, char) SMALL(X) SIGNED(X) UNSIGNED(X)

static shmem_ctx_t ctx;
static void (*suites[100])(void);
static int count;

/* Defines a function that `main` runs. */
#define SUITE(name) \
    static void name(void); \
    __attribute__((constructor)) static void add_##name(void) { suites[count++] = name; } \
    static void name(void)

#define TRANSFERS(name, T) \
    SUITE(transfers_##name) { \
        static T a[8]; \
        static uint64_t arrived; \
        T mine[4] = {1, 2, 3, (T)(me + 4)}, got[8] = {0}; \
        shmem_p(&a[7], (T)(me + 1), next); \
        shmem_put(a, mine, 2, next); \
        shmem_put_nbi(ctx, a + 2, mine + 2, 2, next); \
        shmem_ctx_quiet(ctx); \
        shmem_barrier_all(); \
        CHECK(a[0] == 1 && a[2] == 3 && a[3] == (T)(previous + 4) && a[4] == 0); \
        CHECK(shmem_g(&a[7], next) == (T)(me + 1) && shmem_g(ctx, (const T *)a + 1, next) == 2); \
        shmem_get(got, a, 1, next); \
        shmem_get_nbi(got + 1, a + 3, 1, next); \
        shmem_quiet(); \
        CHECK(got[0] == 1 && got[1] == mine[3] && got[2] == 0); \
        shmem_iget(got, a, 3, 2, 2, next); \
        CHECK(got[2] == 0 && got[3] == 3); \
        shmem_ibget(ctx, got, a, 5, 2, 2, 2, next); \
        CHECK(got[1] == 2 && got[4] == 0 && got[5] == 3 && got[6] == mine[3] && got[7] == 0); \
        shmem_barrier_all(); \
        shmem_ibput(a + 1, mine, 3, 2, 2, 2, next); \
        shmem_iput(a, mine + 1, 6, 1, 2, next); \
        shmem_barrier_all(); \
        CHECK(a[0] == 2 && a[1] == 1 && a[2] == 2 && a[4] == 3 && a[5] == a[3] && a[6] == 3); \
        shmem_barrier_all(); \
        shmem_put_signal(a, mine + 2, 1, &arrived, 5, SHMEM_SIGNAL_SET, next); \
        shmem_fence(); \
        shmem_put_signal_nbi(a + 1, mine + 3, 1, &arrived, 2, SHMEM_SIGNAL_ADD, next); \
        CHECK(shmem_signal_wait_until(&arrived, SHMEM_CMP_GT, 5) == 7); \
        CHECK(a[0] == 3 && a[1] == (T)(previous + 4)); \
        shmem_barrier_all(); \
    }

#define COLLECTIVES(name, T) \
    SUITE(collectives_##name) { \
        static T source[2 * MOST_PES], dest[2 * MOST_PES]; \
        for (int i = 0; i < 2 * pes; i++) source[i] = (T)(10 * me + i); \
        CHECK(shmem_broadcast(WORLD, dest, source, 2, 1) == 0 && dest[1] == 11 && dest[2] == 0); \
        shmem_fcollect(WORLD, dest, source, 2); \
        CHECK(dest[2 * pes - 1] == (T)(10 * pes - 9)); \
        shmem_collect(WORLD, dest, source, me == 0 ? 2 : me == 1 ? 0 : 1); \
        CHECK(dest[0] == 0 && dest[1] == 1 && dest[2] == 20); \
        shmem_alltoall(WORLD, dest, source, 2); \
        CHECK(dest[3] == (T)(11 + 2 * me)); \
        shmem_alltoalls(WORLD, dest, source, 1, 2, 1); \
        CHECK(dest[2] == (T)(20 + 2 * me)); \
        source[0] = (T)(me + 1); \
        source[1] = (T)(me == 1 ? -1 : 1); \
        shmem_min_reduce(WORLD, dest, source, 2); \
        CHECK(dest[0] == 1 && dest[1] == ((T)-1 < 1 ? (T)-1 : 1)); \
        shmem_max_reduce(WORLD, dest, source, 1); \
        CHECK(dest[0] == 3); \
        shmem_sum_inscan(WORLD, dest, source, 1); \
        CHECK(dest[0] == (T)((me + 1) * (me + 2) / 2)); \
        shmem_sum_exscan(WORLD, dest, source, 1); \
        CHECK(dest[0] == (T)(me * (me + 1) / 2)); \
        source[0]++; \
        shmem_prod_reduce(WORLD, dest, source, 1); \
        shmem_sum_reduce(WORLD, source, source, 1); \
        CHECK(dest[0] == 24 && source[0] == 9); \
    }

#define BITWISE_REDUCTIONS(name, T) \
    SUITE(bitwise_reductions_##name) { \
        static T source, dest[3]; \
        source = (T)(me == 0 ? 7 : 5 + 8 * me); \
        shmem_and_reduce(WORLD, dest, &source, 1); \
        shmem_or_reduce(WORLD, dest + 1, &source, 1); \
        shmem_xor_reduce(WORLD, dest + 2, &source, 1); \
        CHECK(dest[0] == 5 && dest[1] == 31 && dest[2] == (7 ^ 13 ^ 21)); \
    }

#define SWAPS(name, T) \
    SUITE(swaps_##name) { \
        static T cell; \
        T old, now; \
        shmem_atomic_set(&cell, (T)3, next); \
        shmem_quiet(); \
        CHECK(shmem_atomic_swap(&cell, (T)4, next) == 3 && shmem_atomic_fetch(ctx, &cell, next) == 4); \
        shmem_atomic_swap_nbi(&old, &cell, (T)5, next); \
        shmem_quiet(); \
        shmem_atomic_fetch_nbi(&now, &cell, next); \
        shmem_quiet(); \
        CHECK(old == 4 && now == 5); \
    }

/* Applies an atomic in its three forms, and checks what the cell holds after each. */
#define THREE_FORMS(op, a, b, c, after_a, after_b, after_c) \
    shmem_atomic_##op(&cell, a, next); \
    shmem_quiet(); \
    CHECK(shmem_atomic_fetch_##op(&cell, b, next) == after_a); \
    shmem_atomic_fetch_##op##_nbi(ctx, &old, &cell, c, next); \
    shmem_ctx_quiet(ctx); \
    CHECK(old == after_b && shmem_atomic_fetch(&cell, next) == after_c);

#define ARITHMETIC(name, T) \
    SUITE(arithmetic_##name) { \
        static T cell; \
        T old; \
        THREE_FORMS(add, 2, 3, 4, 2, 5, 9) \
        shmem_atomic_inc(&cell, next); \
        shmem_quiet(); \
        CHECK(shmem_atomic_fetch_inc(&cell, next) == 10); \
        shmem_atomic_fetch_inc_nbi(&old, &cell, next); \
        shmem_quiet(); \
        CHECK(old == 11 && shmem_atomic_compare_swap(&cell, 11, 1, next) == 12); \
        shmem_atomic_compare_swap_nbi(&old, &cell, 12, 2, next); \
        shmem_quiet(); \
        CHECK(old == 12 && shmem_atomic_fetch(&cell, next) == 2); \
    }

#define BITWISE(name, T) \
    SUITE(bitwise_##name) { \
        static T cell; \
        T old; \
        THREE_FORMS(or, 3, 6, 12, 3, 7, 15) \
        THREE_FORMS(xor, 17, 3, 6, 30, 29, 27) \
        THREE_FORMS(and, 15, 14, 6, 11, 10, 2) \
    }

#define OLD_ATOMICS(name, T) \
    SUITE(old_atomics_##name) { \
        static T cell; \
        shmem_set(&cell, 1, next); \
        shmem_fence(); \
        shmem_add(&cell, 2, next); \
        shmem_inc(&cell, next); \
        shmem_quiet(); \
        CHECK(shmem_fadd(&cell, 2, next) == 4 && shmem_finc(&cell, next) == 6); \
        CHECK(shmem_cswap(&cell, 7, 8, next) == 7 && shmem_swap(&cell, 9, next) == 8); \
        CHECK(shmem_fetch(&cell, next) == 9); \
    }

#define WAITS(name, T) \
    SUITE(waits_##name) { \
        static T cells[3] = {1, 0, 3}; \
        T values[3] = {0, 2, 3}; \
        int skipped[3] = {1, 0, 0}, all[3] = {1, 1, 1}; \
        size_t found[3]; \
        shmem_p(&cells[1], 2, next); \
        shmem_wait_until(&cells[1], SHMEM_CMP_EQ, 2); \
        CHECK(shmem_test(cells, SHMEM_CMP_LE, 1) && !shmem_test(cells, SHMEM_CMP_LT, 1)); \
        shmem_wait_until_all(cells, 3, NULL, SHMEM_CMP_GE, 1); \
        shmem_wait_until_all_vector(cells, 3, skipped, SHMEM_CMP_EQ, values); \
        CHECK(shmem_test_all(cells, 3, skipped, SHMEM_CMP_GT, 1)); \
        CHECK(!shmem_test_all_vector(cells, 3, NULL, SHMEM_CMP_EQ, values)); \
        CHECK(shmem_wait_until_any(cells, 3, NULL, SHMEM_CMP_EQ, 3) == 2); \
        CHECK(shmem_wait_until_any_vector(cells, 3, all, SHMEM_CMP_EQ, values) == SIZE_MAX); \
        CHECK(shmem_test_any(cells, 3, skipped, SHMEM_CMP_EQ, 1) == SIZE_MAX); \
        CHECK(shmem_test_any_vector(cells, 3, NULL, SHMEM_CMP_NE, values) == 0); \
        CHECK(shmem_wait_until_some(cells, 3, found, NULL, SHMEM_CMP_NE, 2) == 2 && found[1] == 2); \
        CHECK(shmem_wait_until_some_vector(cells, 3, found, NULL, SHMEM_CMP_GT, values) == 1); \
        CHECK(shmem_test_some(cells, 3, found, NULL, SHMEM_CMP_GT, 3) == 0); \
        CHECK(shmem_test_some_vector(cells, 3, found, NULL, SHMEM_CMP_EQ, values) == 2 && found[0] == 1); \
    }

#define COMPLEX(name, T) \
    SUITE(complex_##name) { \
        static T source, dest; \
        __real__ source = 1; \
        __imag__ source = 1; \
        shmem_prod_reduce(WORLD, &dest, &source, 1); \
        CHECK(__real__ dest == -2 && __imag__ dest == 2); \
        shmem_sum_inscan(WORLD, &dest, &source, 1); \
        CHECK(__imag__ dest == me + 1); \
    }

ALL(TRANSFERS)
ALL(COLLECTIVES)
SMALL(BITWISE_REDUCTIONS) UNSIGNED(BITWISE_REDUCTIONS)
REAL(SWAPS) SIGNED(SWAPS) UNSIGNED(SWAPS)
SIGNED(ARITHMETIC) UNSIGNED(ARITHMETIC)
UNSIGNED(BITWISE) BITWISE(int32, int32_t) BITWISE(int64, int64_t)
SIGNED(OLD_ATOMICS) UNSIGNED(OLD_ATOMICS)
SIGNED(WAITS) UNSIGNED(WAITS)
COMPLEX(float, float _Complex) COMPLEX(double, double _Complex)

int main(void) {
    start();
    CHECK(pes == 3 && shmem_ctx_create(0, &ctx) == 0);
    for (int i = 0; i < count; i++) suites[i]();
    CHECK(count > 60 && shmem_sync(WORLD) == 0);
    shmem_finalize();
}
