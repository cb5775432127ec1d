// What rocSHMEM's interface has beyond the reference kernels: contexts on teams, and the forms for
// waves and workgroups. For two or more PEs.
#include <rocshmem/rocshmem.hpp>

#include "../../../benches/baselines/on_hip.h"
#include "check.h"

using namespace rocshmem;

constexpr int COUNT = 200;

__global__ void exchange(rocshmem_team_t reversed, long *dest, long *source, uint64_t *signal) {
    __shared__ rocshmem_ctx_t ctx;
    rocshmem_wg_init();
    CHECK(rocshmem_wg_team_create_ctx(ROCSHMEM_TEAM_INVALID, 0, &ctx) != 0);
    __syncthreads();
    CHECK(rocshmem_wg_team_create_ctx(reversed, ROCSHMEM_CTX_WG_PRIVATE, &ctx) == 0);
    const int rank = rocshmem_ctx_my_pe(ctx), pes = rocshmem_ctx_n_pes(ctx), i = threadIdx.x;
    const int next = (rank + 1) % pes, previous = (rank + pes - 1) % pes;
    CHECK(rank == rocshmem_n_pes() - 1 - rocshmem_my_pe());

    source[i] = 1000 * rank + i;
    rocshmem_ctx_long_put_signal_wg(ctx, dest, source, COUNT, signal, 1, ROCSHMEM_SIGNAL_ADD, next);
    rocshmem_uint64_wait_until(signal, rocshmem::ROCSHMEM_CMP_EQ, 1);
    CHECK(rocshmem_signal_fetch_wg(signal) == 1 && dest[i] == 1000 * previous + i);

    // Each wave gets its own part, and the last is short.
    const int first = i - i % warpSize, count = COUNT - first < warpSize ? COUNT - first : warpSize;
    rocshmem_ctx_long_get_wave(ctx, dest + first, source + first, count, next);
    CHECK(dest[i] == 1000 * next + i && rocshmem_ctx_long_g(ctx, source + i, previous) == 1000 * previous + i);
    rocshmem_ctx_barrier_wg(ctx, reversed);

    rocshmem_ctx_long_broadcast_wg(ctx, reversed, dest, source, COUNT, 1);
    CHECK(dest[i] == 1000 + i);
    CHECK(rocshmem_ctx_long_max_wg_reduce(ctx, reversed, dest, source, COUNT) == 0 && dest[i] == 1000 * (pes - 1) + i);
    rocshmem_ctx_long_atomic_add(ctx, dest + COUNT, rank + 1, 0);
    rocshmem_ctx_fence(ctx, 0);
    rocshmem_wg_ctx_destroy(&ctx);
    rocshmem_barrier_all_wg();
    CHECK(dest[COUNT] == (rank == 0 ? COUNT * pes * (pes + 1) / 2 : 0));
    rocshmem_wg_finalize();
}

int main() {
    int me = rocshmem_my_pe(), pes = rocshmem_n_pes(), gpus;
    CHECK(cudaGetDeviceCount(&gpus) == cudaSuccess && cudaSetDevice(me % gpus) == cudaSuccess);
    rocshmem_init();
    rocshmem_team_t reversed;
    CHECK(rocshmem_team_split_strided(ROCSHMEM_TEAM_WORLD, pes - 1, -1, pes, nullptr, 0, &reversed) == ROCSHMEM_SUCCESS);
    auto *dest = (long *)rocshmem_calloc(COUNT + 1, 8), *source = (long *)rocshmem_malloc(COUNT * 8);
    exchange<<<1, COUNT>>>(reversed, dest, source, (uint64_t *)rocshmem_calloc(1, 8));
    rocshmem_alltoallmem_on_stream(ROCSHMEM_TEAM_WORLD, dest, source, 8, nullptr);
    FINISH_KERNELS();
    CHECK(rocshmem_long_g(dest, me) == 1000 * (pes - 1) + me);
    rocshmem_finalize();
    puts("passed");
}
