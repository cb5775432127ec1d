/* Replaces some routines, and reaches the library's through their other names. */

#include <pshmem.h>

#include "check.h"

static int calls;

void shmem_long_p(long *dest, long value, int pe) {
    calls++;
    pshmem_long_p(dest, value, pe);
}

long double shmem_longdouble_g(const long double *source, int pe) {
    calls++;
    return pshmem_longdouble_g(source, pe);
}

void shmem_barrier_all(void) {
    calls++;
    pshmem_barrier_all();
}

int main(void) {
    static long cell;
    static long double third = 1.0L / 3;
    start();
    shmem_pcontrol(2, "anything", 1.0);
    shmem_p(&cell, 5, next);
    shmem_barrier_all();
    CHECK(cell == 5 && shmem_g(&third, next) == 1.0L / 3);
    /* The library's own barriers are not the program's. */
    shmem_free(shmem_malloc(1));
    shmem_finalize();
    CHECK(calls == 3);
}
