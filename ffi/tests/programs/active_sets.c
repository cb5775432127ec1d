/* The deprecated collectives, on more sets than the library keeps, and from two threads at once. */

#include <pthread.h>

#include "check.h"

enum { ARRAYS = 30, LARGE = 20000 };

static long syncs[ARRAYS][SHMEM_SYNC_SIZE], source[LARGE], dest[LARGE], work[LARGE];

static void collectives(int first, int log_stride, int size, long *sync) {
    int rank = (me - first) >> log_stride, last = first + ((size - 1) << log_stride);
    if (me < first || me > last || (me - first) % (1 << log_stride)) return;
#define SET first, log_stride, size
    for (int i = 0; i < LARGE; i++) source[i] = 100 * me + i;
    for (int len = 1; len <= LARGE; len *= LARGE) {
        dest[len - 1] = -1;
        shmem_broadcast64(dest, source, len, size - 1, SET, sync);
        CHECK(dest[len - 1] == (me == last ? -1 : 100 * last + len - 1));
    }
    shmem_fcollect64(dest, source, 1, SET, sync);
    CHECK(dest[size - 1] == 100 * last);
    shmem_collect64(dest, source, rank == 0 ? 2 : 1, SET, sync);
    CHECK(dest[1] == 100 * first + 1 && dest[size] == 100 * last + (size == 1));
    shmem_alltoall64(dest, source, 1, SET, sync);
    CHECK(dest[0] == 100 * first + rank);
    shmem_alltoalls64(dest, source, 2, 3, 1, SET, sync);
    CHECK(dest[2 * size - 2] == 100 * last + 3 * rank);
    shmem_long_sum_to_all(dest, source, 2, SET, work, sync);
    CHECK(dest[1] == 50 * (first + last) * size + size);
    shmem_sync(SET, sync);
}

static void *sum_repeatedly(void *argument) {
    int thread = argument != NULL;
    for (long i = 0; i < 20; i++) {
        source[thread] = i + thread;
        shmem_long_sum_to_all(dest + thread, source + thread, 1, 0, 0, pes, work, syncs[thread]);
        CHECK(dest[thread] == (i + thread) * pes);
    }
    return NULL;
}

int main(void) {
    pthread_t other;
    start_pes(0);
    start();
    CHECK(pthread_create(&other, NULL, sum_repeatedly, work) == 0);
    sum_repeatedly(NULL);
    pthread_join(other, NULL);
    /* Odd PEs run out of room for sets first, and all must agree on that. */
    for (int i = 2; i < ARRAYS - 2; i++) {
        if (me % 2) shmem_barrier(1, 1, pes / 2, syncs[i]);
    }
    shmem_barrier_all();
    collectives(0, 1, (pes + 1) / 2, syncs[ARRAYS - 2]);
    collectives(0, 0, pes, syncs[ARRAYS - 1]);
    collectives(pes - 1, 0, 1, syncs[2]);
    shmem_barrier_all();
    for (int i = 0; i < ARRAYS * SHMEM_SYNC_SIZE; i++) {
        CHECK(syncs[i / SHMEM_SYNC_SIZE][i % SHMEM_SYNC_SIZE] == SHMEM_SYNC_VALUE);
    }
    shmem_finalize();
}
