/* A C program that starts NVSHMEM's interface from OpenSHMEM's. */
#include <nvshmem.h>
#include <shmem.h>

#include "check.h"

int main(void) {
    shmem_init();
    CHECK(nvshmemx_init_attr(NVSHMEMX_INIT_WITH_SHMEM, NULL) == 0);
    CHECK(nvshmem_my_pe() == shmem_my_pe() && nvshmem_n_pes() == shmem_n_pes());
    int *count = nvshmem_calloc(1, sizeof *count);
    nvshmem_int_atomic_inc(count, 0);
    nvshmem_barrier_all();
    CHECK(nvshmem_int_g(count, 0) == shmem_n_pes());
    nvshmem_finalize();
    shmem_finalize();
    puts("passed");
}
