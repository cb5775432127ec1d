/* Two PEs make the mistake that the first argument names, unless there is a second. */

#include "check.h"

#define CASE(name) if (strcmp(argv[1], name) == 0)
#define MEND(remedy) if (argc > 2) remedy

static long data[4], flag, seen;

int main(int argc, char **argv) {
    long local[4] = {0};
    start();
    long *block = shmem_calloc(4, sizeof *block);
    /* The receiver's plain loads leave no trace, so only a delay can show this. */
    CASE("delay") for (long round = 1; round <= 500; round++) {
        if (me == 0) {
            shmem_long_p(data, round, 1);
            MEND(shmem_fence());
            shmem_long_p(&flag, round, 1);
            shmem_long_wait_until(&seen, SHMEM_CMP_EQ, round);
            shmem_quiet();
        } else {
            shmem_long_wait_until(&flag, SHMEM_CMP_EQ, round);
            CHECK(data[0] == round);
            shmem_long_p(&seen, round, 0);
        }
    }
    CASE("get") {
        shmem_long_put(data, local, 4, next);
        MEND(shmem_quiet());
        shmem_long_get(local, data, 4, next);
    }
    CASE("source") {
        shmem_long_put_nbi(block, local, 4, next);
        MEND(shmem_quiet());
        local[3] = 1;
    }
    CASE("dest") {
        shmem_long_get_nbi(local, block, 4, next);
        MEND(shmem_quiet());
        CHECK(local[0] == 0);
    }
    CASE("result") {
        shmem_long_atomic_fetch_inc_nbi(local, block, next);
        MEND(shmem_quiet());
        shmem_long_put(data, local, 1, next);
    }
    CASE("end") shmem_long_put(block + 1, local, argc > 2 ? 3 : 4, next);
    CASE("count") shmem_long_broadcast(WORLD, block, data, argc > 2 ? 1 : 1 + me, 0);
    CASE("wait") shmem_long_wait_until(&flag, SHMEM_CMP_EQ, argc > 2 ? 0 : 3);
    /* A flag that is stored through a pointer is as good as any. */
    if (me == 0) CASE("pointer") {
        shmem_long_put(data, local, 4, 1);
        MEND(shmem_quiet());
        *(volatile long *)shmem_ptr(&flag, 1) = 1;
        shmem_long_wait_until(&seen, SHMEM_CMP_EQ, 1);
    }
    if (me == 1) CASE("pointer") {
        shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
        shmem_long_get(local, data, 4, 1);
        shmem_long_p(&seen, 1, 0);
    }
    CASE("freed") {
        char *large = malloc(1 << 20), *source = shmem_calloc(1, 1 << 20);
        shmem_getmem_nbi(large, source, 1 << 20, next);
        MEND(shmem_quiet());
        free(large);
    }
    shmem_finalize();
}
