/* PE 1 makes the mistake that the argument names, while PE 0 waits. */

#include <unistd.h>

#include "check.h"

#define CASE(name) if (strcmp(argv[1], name) == 0)

static long cells[SHMEM_SYNC_SIZE];
static const long constant = 1;

int main(int argc, char **argv) {
    long local = 0;
    shmem_team_t team;
    shmem_ctx_t ctx;
    CHECK(argc == 2);
    CASE("early") shmem_long_p(cells, 1, 0);
    start();
    shmem_team_split_strided(WORLD, 0, 1, pes, NULL, 0, &team);
    shmem_team_create_ctx(team, 0, &ctx);
    shmem_team_destroy(team);
    CASE("late") shmem_finalize();
    if (me == 0) pause();
    CASE("late") shmem_quiet();
    CASE("pe") shmem_long_p(cells, 1, 2);
    CASE("negative") shmem_getmem(&local, cells, 1, -1);
    CASE("stack") shmem_long_atomic_inc(&local, 0);
    CASE("long") shmem_long_put(cells, cells, SIZE_MAX / 4, 0);
    CASE("constant") shmem_long_p((long *)&constant, 1, 0);
    CASE("misaligned") shmem_long_atomic_fetch((long *)((char *)cells + 4), 0);
    CASE("null") shmem_putmem(cells, NULL, 1, 0);
    CASE("stride") shmem_long_iput(cells, cells, -2, 1, 2, 0);
    CASE("cmp") shmem_long_wait_until(cells, 77, 0);
    CASE("signal") shmem_putmem_signal(cells, cells, 1, (uint64_t *)cells, 1, 77, 0);
    CASE("team") shmem_team_sync(team);
    CASE("context") shmem_ctx_long_p(ctx, cells, 1, 0);
    CASE("invalid") shmem_ctx_long_g(SHMEM_CTX_INVALID, cells, 0);
    CASE("root") shmem_broadcastmem(WORLD, cells, cells, 1, 5);
    CASE("overlap") shmem_long_sum_reduce(WORLD, cells, cells + 1, 2);
    CASE("source") shmem_broadcastmem(WORLD, cells, NULL, 1, 0);
    CASE("set") shmem_barrier(0, 0, 1, cells);
    CASE("free") shmem_free(cells);
    CASE("unlock") shmem_clear_lock(cells);
    return 8;
}
