/* Variables stay symmetric wherever they are mapped, cost nothing until used, and survive a fork. */

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static long initialized = 7, zeroed;
static char huge[(size_t)2 << 30];

static size_t resident_pages(void) {
    size_t page = sysconf(_SC_PAGESIZE), pages = sizeof huge / page - 1, count = 0;
    unsigned char *resident = malloc(pages);
    CHECK(mincore(huge + page - (uintptr_t)huge % page, pages * page, resident) == 0);
    for (size_t i = 0; i < pages; i++) count += resident[i] & 1;
    free(resident);
    return count;
}

int main(void) {
    int status;
    /* Each PE maps another amount, so that their addresses differ even without randomisation. */
    CHECK(mmap(NULL, (size_t)(getpid() % 64 + 1) << 24, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    start();
    shmem_long_atomic_add(&initialized, me, next);
    shmem_long_p(&zeroed, me + 1, next);
    shmem_char_p(&huge[sizeof huge - 1], 'x', next);
    shmem_barrier_all();
    CHECK(initialized == 7 + previous && zeroed == previous + 1 && huge[sizeof huge - 1] == 'x');
    CHECK(*(long *)shmem_ptr(&zeroed, next) == me + 1);

    if (fork() == 0) {
        int inherited = zeroed == previous + 1;
        initialized = zeroed = huge[0] = 99;
        exit(!inherited);
    }
    CHECK(wait(&status) > 0 && status == 0 && system("true") == 0);
    shmem_barrier_all();
    CHECK(initialized == 7 + previous && huge[0] == 0 && shmem_long_g(&zeroed, next) == me + 1);
    CHECK(resident_pages() < 4096);
    shmem_finalize();
}
