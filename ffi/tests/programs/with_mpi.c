// Uses MPI and OpenSHMEM in one job. Each letter of the argument is a step:
//   M, S  start MPI or OpenSHMEM     m, s  finalize it
//   0-9   the last PE calls shmem_global_exit with that status, while the others wait
// After each step it uses whichever libraries are running.

#include <assert.h>
#include <mpi.h>
#include <shmem.h>
#include <stdio.h>

static int has_mpi, has_shmem, token, from_mpi;

static void use_mpi(int step) {
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&step, &from_mpi, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    assert(size > 1 && from_mpi == step * size);
}

static void use_shmem(int step) {
    shmem_int_p(&token, step, (shmem_my_pe() + 1) % shmem_n_pes());
    shmem_int_wait_until(&token, SHMEM_CMP_EQ, step);
    shmem_barrier_all();
}

// MPI sends from symmetric memory that a peer has filled, and into symmetric memory.
static void use_both(void) {
    enum { COUNT = 1 << 16 };
    static int received[COUNT];
    int rank, pes = shmem_n_pes(), *sent = shmem_calloc(COUNT, sizeof *sent);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    assert(rank == shmem_my_pe());
    int next = (rank + 1) % pes, previous = (rank + pes - 1) % pes;
    shmem_int_p(&sent[COUNT - 1], 100 + rank, next);
    shmem_barrier_all();
    MPI_Sendrecv(sent, COUNT, MPI_INT, next, 0, received, COUNT, MPI_INT, previous, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    shmem_barrier_all();
    assert(shmem_int_g(&received[COUNT - 1], next) == 100 + previous);
    shmem_free(sent);
}

int main(int argc, char **argv) {
    assert(argc == 2);
    for (const char *step = argv[1]; *step; step++) {
        switch (*step) {
        case 'M': MPI_Init(NULL, NULL), has_mpi = 1; break;
        case 'm': MPI_Finalize(), has_mpi = 0; break;
        case 'S': shmem_init(), has_shmem = 1; break;
        case 's': shmem_finalize(), has_shmem = 0; break;
        default:
            printf("unflushed");
            shmem_barrier_all();
            if (shmem_my_pe() == shmem_n_pes() - 1) shmem_global_exit(*step - '0');
            MPI_Barrier(MPI_COMM_WORLD);
            assert(!"a PE went on");
        }
        if (has_mpi) use_mpi(*step);
        if (has_shmem) use_shmem(step - argv[1] + 1);
        if (has_mpi && has_shmem) use_both();
    }
    puts("done");
}
