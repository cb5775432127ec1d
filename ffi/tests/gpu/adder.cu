// A kernel that adds AMOUNT to the next PE's cell: in two shared libraries, and in a cubin.
#include <nvshmem.h>

#define JOIN(a, b) a##b
#define NAMED(name, amount) JOIN(name, amount)

extern "C" __global__ void NAMED(add_, AMOUNT)(int *cell) {
    nvshmem_int_atomic_add(cell, AMOUNT, (nvshmem_my_pe() + 1) % nvshmem_n_pes());
}

extern "C" void NAMED(launch_, AMOUNT)(int *cell) { NAMED(add_, AMOUNT)<<<1, 1>>>(cell); }
