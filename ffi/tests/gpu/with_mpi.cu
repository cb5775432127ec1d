// Starts from an MPI communicator whose ranks are the reverse of the launcher's, or with an argument
// from a unique id that MPI passes around. A C++ compiler leaves the kernel out.
#include <mpi.h>
#include <nvshmem.h>
#include <nvshmemx.h>

#include <cstring>

#include "check.h"

#ifdef __CUDACC__
__global__ void greet(int *cell) { nvshmem_int_p(cell, nvshmem_my_pe(), (nvshmem_my_pe() + 1) % nvshmem_n_pes()); }
#endif

int main(int argc, char **argv) {
    int rank, size;
    MPI_Comm reversed;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    MPI_Comm_rank(reversed, &rank);
    MPI_Comm_size(reversed, &size);

    // As in programs that set no field but one.
    nvshmemx_init_attr_t attributes;
    memset(&attributes, 0xa5, sizeof attributes);
    nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
    if (argc > 1) {
        if (rank == 0) nvshmemx_get_uniqueid(&id);
        MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, reversed);
        nvshmemx_set_attr_uniqueid_args(rank, size, &id, &attributes);
    } else {
        attributes.mpi_comm = &reversed;
    }
    CHECK(nvshmemx_init_attr(argc > 1 ? NVSHMEMX_INIT_WITH_UNIQUEID : NVSHMEMX_INIT_WITH_MPI_COMM, &attributes) == 0);
    CHECK(nvshmem_my_pe() == rank && nvshmem_n_pes() == size);

#ifdef __CUDACC__
    int gpus;
    CHECK(cudaGetDeviceCount(&gpus) == cudaSuccess);
    cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus);
    int *cell = static_cast<int *>(nvshmem_malloc(sizeof(int)));
    greet<<<1, 1>>>(cell);
    FINISH_KERNELS();
#else
    int *cell = static_cast<int *>(nvshmem_malloc(sizeof(int)));
    nvshmem_int_p(cell, rank, (rank + 1) % size);
#endif
    nvshmem_barrier_all();
    CHECK(nvshmem_int_g(cell, rank) == (rank + size - 1) % size);
    nvshmem_finalize();
    MPI_Finalize();
    // One write, since MPICH leaves stdout unbuffered and its launcher mixes parts of lines.
    fputs("passed\n", stdout);
}
