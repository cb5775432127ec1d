// Kernels without launch bounds. The build fails if one takes too many registers for a block of 1024.
#include <nvshmem.h>
#include <nvshmemx.h>

#define KERNEL(name, ...)                                                                          \
    __global__ void name(float *dest, float *source, size_t count, uint64_t *flag, int rounds, int pe) { \
        count /= gridDim.x, dest += blockIdx.x * count, source += blockIdx.x * count;              \
        for (int round = 0; round < rounds; round++) __VA_ARGS__;                                  \
    }

KERNEL(block_put, nvshmemx_float_put_block(dest, source, count, pe))
KERNEL(warp_get, nvshmemx_float_get_warp(dest, source, count, pe))
KERNEL(thread_get, nvshmem_float_get(dest, source, count, pe))
KERNEL(strided_put, nvshmemx_float_iput_block(dest, source, 2, rounds, count, pe))
KERNEL(strided_get, nvshmemx_float_iget_warp(dest, source, 2, rounds, count, pe))
KERNEL(strided_words, nvshmemx_iget64_block(dest, source, pe, rounds, count, pe))
KERNEL(rally, nvshmemx_float_put_signal_block(dest, source, count, flag, round, NVSHMEM_SIGNAL_SET, pe),
       nvshmem_signal_wait_until(flag, NVSHMEM_CMP_EQ, round))
KERNEL(barrier, nvshmem_barrier_all())
KERNEL(broadcast, nvshmemx_float_broadcast_block(NVSHMEM_TEAM_WORLD, dest, source, count, 0))
KERNEL(sum, nvshmemx_float_sum_reduce_block(NVSHMEM_TEAM_WORLD, dest, source, count))
