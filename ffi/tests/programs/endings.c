/* Ends in the way that the argument names. */

#include "check.h"

static void *block;

static void clean_up(void) {
    shmem_free(block);
    shmem_finalize();
}

int main(int argc, char **argv) {
    const char *way = argc > 1 ? argv[1] : "return";
    if (strcmp(way, "handler") == 0) atexit(clean_up);
    start();
    block = shmem_malloc(8);
    if (me == 0) printf("%s\n", way);
    if (me == 1 && strcmp(way, "fail") == 0) return 3;
    if (me == 1 && strcmp(way, "early") == 0) return 0;
    if (me == 1 && strcmp(way, "global") == 0) shmem_global_exit(4);
    shmem_barrier_all();
    return 0;
}
