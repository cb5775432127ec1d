/* Teams, contexts, the heap and repeated starts, with what version 1.6 added to them. */

#include "check.h"

static long cell, lock;
static uint64_t flag;

static int is_initialized(void) {
    int initialized = -1;
    shmem_query_initialized(&initialized);
    return initialized;
}

static void teams(void) {
    shmem_team_t reversed, row, column, other;
    shmem_team_config_t config = {7}, read = {0};
    shmem_ctx_t ctx;
    CHECK(shmem_team_split_strided(WORLD, pes - 1, -1, pes, &config, SHMEM_TEAM_NUM_CONTEXTS, &reversed) == 0);
    CHECK(shmem_team_my_pe(reversed) == pes - 1 - me && shmem_team_translate_pe(reversed, 0, WORLD) == pes - 1);
    CHECK(shmem_team_get_config(reversed, SHMEM_TEAM_NUM_CONTEXTS, &read) == 0 && read.num_contexts == 7);
    CHECK(shmem_team_ptr(reversed, &cell, pes - 1 - next) == shmem_ptr(&cell, next));
    CHECK(shmem_ptr(&cell, me) == &cell && !shmem_ptr(&config, me) && !shmem_team_ptr(SHMEM_TEAM_INVALID, &cell, 0));
    CHECK(shmem_team_create_ctx(reversed, SHMEM_CTX_SERIALIZED, &ctx) == 0);
    CHECK(shmem_ctx_get_team(ctx, &other) == 0 && other == reversed);
    shmem_ctx_long_p(ctx, &cell, me + 1, pes - 1 - next);
    shmem_team_destroy(reversed);
    CHECK(cell == previous + 1);

    CHECK(shmem_team_split_2d(WORLD, 2, NULL, 0, &row, NULL, 0, &column) == 0);
    CHECK(shmem_team_my_pe(row) == me % 2 && shmem_team_my_pe(column) == me / 2);
    CHECK(shmem_team_split_strided(WORLD, 0, 1, 1, NULL, 0, &other) == 0 && (other != SHMEM_TEAM_INVALID) == (me == 0));
    CHECK(shmem_team_split_strided(WORLD, 1, 1, pes, NULL, 0, &other) != 0 && other == SHMEM_TEAM_INVALID);
    CHECK(shmem_team_n_pes(other) == -1 && shmem_team_create_ctx(other, 0, &ctx) != 0 && ctx == SHMEM_CTX_INVALID);
    shmem_ctx_quiet(ctx);
    shmem_ctx_destroy(ctx);
    shmem_team_destroy(other);
}

static void sessions_and_signals(void) {
    shmem_ctx_session_config_t config = {100};
    shmem_ctx_t ctx;
    CHECK(shmem_ctx_create(1L << 40, &ctx) != 0 && shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx) == 0);
    shmem_signal_set(&flag, 1000, next);
    shmem_pe_quiet(&next, 1);
    shmem_ctx_session_start(ctx, SHMEM_CTX_SESSION_BATCH, &config, SHMEM_CTX_SESSION_TOTAL_OPS);
    for (int i = 0; i < 100; i++) shmem_signal_add(ctx, &flag, 2, next);
    shmem_ctx_session_stop(ctx);
    shmem_ctx_pe_quiet(ctx, &next, 1);
    shmem_sync_all();
    CHECK(shmem_signal_fetch(&flag) == 1200);
    shmem_ctx_destroy(ctx);
}

static void heap(void) {
    enum { LARGE = 1 << 22 };
    long *block = shmem_calloc(4, sizeof(long)), *aligned = shmem_align(1 << 25, 1);
    CHECK(block[3] == 0 && (uintptr_t)aligned % (1 << 25) == 0 && !shmem_malloc(0));
    CHECK(!shmem_malloc(SIZE_MAX) && !shmem_calloc(SIZE_MAX / 2, 4) && !shmem_realloc(block, SIZE_MAX));
    block[3] = me;
    block = shmem_realloc(block, LARGE * sizeof(long));
    shmem_long_p(&block[LARGE - 1], me, next);
    shmem_barrier_all();
    CHECK(block[3] == me && block[LARGE - 1] == previous && shmem_addr_accessible(block, next));
    CHECK(!shmem_addr_accessible(&block, next) && !shmem_addr_accessible(block, pes));
    CHECK(!shmem_realloc(block, 0));
    shfree(aligned);
    shmem_free(NULL);
}

static void locks(void) {
    long *count = shmem_calloc(1, sizeof(long));
    shmem_set_lock(&lock);
    CHECK(shmem_test_lock(&lock) == 1);
    shmem_long_p(count, shmem_long_g(count, 0) + 1, 0);
    shmem_clear_lock(&lock);
    shmem_barrier_all();
    CHECK(shmem_long_g(count, 0) == pes);
}

static void zero_lengths(void) {
    shmem_putmem(NULL, NULL, 0, next);
    shmem_long_get_nbi(NULL, NULL, 0, next);
    shmem_iput64(NULL, NULL, 0, 0, 0, next);
    shmem_pe_quiet(NULL, 0);
    shmem_broadcastmem(WORLD, NULL, NULL, 0, 0);
    shmem_collectmem(WORLD, NULL, NULL, 0);
    shmem_alltoallsmem(WORLD, NULL, NULL, 1, 1, 0);
    shmem_int_sum_reduce(WORLD, NULL, NULL, 0);
    CHECK(shmem_int_test_all(NULL, 0, NULL, SHMEM_CMP_EQ, 0) == 1);
    shmem_barrier_all();
    shmem_putmem_signal(NULL, NULL, 0, &flag, 1, SHMEM_SIGNAL_SET, next);
    shmem_long_wait((long *)&flag, 1200);
    CHECK(flag == 1);
}

/* Sources that are constant, or on the stack. */
static void private_sources(void) {
    static const int table[MOST_PES] = {5, 6, 7, 8};
    static int dest[MOST_PES];
    int mine[2] = {me, 1}, got[3] = {0};
    CHECK(shmem_int_g(table + 1, next) == 6);
    shmem_int_get(got, table, 1, next);
    shmem_int_iget(got + 1, table + 1, 1, 2, 2, next);
    CHECK(got[0] == 5 && got[1] == 6 && got[2] == 8);
    shmem_int_broadcast(WORLD, dest, mine, 1, 2);
    CHECK(dest[0] == 2);
    shmem_int_alltoall(WORLD, dest, table, 1);
    CHECK(dest[pes - 1] == table[me]);
    shmem_int_collect(WORLD, dest, me == 0 ? NULL : mine, me != 0);
    CHECK(dest[0] == 1 && dest[1] == 2);
    shmem_int_sum_reduce(WORLD, dest, mine, 2);
    CHECK(dest[1] == pes);
}

int main(void) {
    for (int round = 0; round < 2; round++) {
        int provided;
        CHECK(!is_initialized());
        start();
        CHECK(shmem_init_thread(SHMEM_THREAD_SINGLE, &provided) == 0 && provided == SHMEM_THREAD_MULTIPLE);
        shmem_finalize();
        CHECK(is_initialized());
        teams();
        sessions_and_signals();
        heap();
        locks();
        zero_lengths();
        private_sources();
        shmem_finalize();
    }
}
