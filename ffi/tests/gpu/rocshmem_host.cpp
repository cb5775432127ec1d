// rocSHMEM's interface on the host alone, which also runs on the simulator.
#include <rocshmem/rocshmem.hpp>

#include "check.h"

using namespace rocshmem;

int main() {
    int me = rocshmem_my_pe(), pes = rocshmem_n_pes();
    rocshmem_init();
    rocshmem_ctx_t ctx;
    CHECK(rocshmem_ctx_create(0, &ctx) == ROCSHMEM_SUCCESS && rocshmem_ctx_my_pe(ctx) == me);
    long *cell = static_cast<long *>(rocshmem_malloc(sizeof *cell));
    rocshmem_ctx_long_p(ctx, cell, me + 1, (me + 1) % pes);
    rocshmem_barrier_all();
    rocshmem_ctx_long_sum_reduce(ctx, ROCSHMEM_TEAM_WORLD, cell, cell, 1);
    CHECK(rocshmem_long_g(cell, me) == pes * (pes + 1) / 2);
    rocshmem_ctx_destroy(ctx);
    rocshmem_finalize();
    puts("passed");
}
