/* Uses every header, in the oldest dialects of C and C++. */

#include <mpp/pshmem.h>
#include <mpp/shmem.h>
#include <mpp/shmemx.h>

long sync_array[_SHMEM_REDUCE_SYNC_SIZE];
shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;

#if SHMEM_MAJOR_VERSION != 1 || SHMEM_MINOR_VERSION != 6
#error "the version is wrong"
#endif

int main(void) {
    shmem_wait_until(sync_array, SHMEM_CMP_EQ, shmem_swap(sync_array, 1L, _my_pe()));
    shmem_sync(0, 0, 1, sync_array);
    return pshmem_team_sync(SHMEM_TEAM_WORLD);
}
