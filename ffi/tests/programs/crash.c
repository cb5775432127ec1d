// Prints without flushing. Then PE 1 is killed, while PE 0 waits for it.

#include <shmem.h>
#include <signal.h>
#include <stdio.h>

int main(void) {
    puts("before");
    shmem_init();
    printf("after %d\n", shmem_my_pe());
    shmem_barrier_all();
    if (shmem_my_pe() == 1) raise(SIGKILL);
    shmem_finalize();
}
