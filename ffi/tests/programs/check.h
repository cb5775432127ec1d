/* What the test programs share. */

#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d in %s: %s\n", __FILE__, __LINE__, __func__, #condition), exit(9)))

#define WORLD SHMEM_TEAM_WORLD
#define MOST_PES 16

static int me, pes, next, previous;

static inline void start(void) {
    shmem_init();
    me = shmem_my_pe();
    pes = shmem_n_pes();
    next = (me + 1) % pes;
    previous = (me + pes - 1) % pes;
    CHECK(pes <= MOST_PES);
}
