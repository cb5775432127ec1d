/* NVSHMEM's interface, as rushmem provides it. */

#ifndef RUSHMEM_NVSHMEM_H
#define RUSHMEM_NVSHMEM_H

#pragma GCC system_header

/* Programs count on NVSHMEM's header for these. */
#include <assert.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __cplusplus
extern "C++" {
#endif

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif

#if defined __cplusplus && __has_include(<cuda_bf16.h>)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define RUSHMEM_WITH_HALVES(...) __VA_ARGS__
#else
#define RUSHMEM_WITH_HALVES(...)
#endif

#include "rushmem/gpu.h"

@NVSHMEM_CONSTANTS@

/* OpenSHMEM's version as NVSHMEM gives it, and the NVSHMEM whose interface this is. */
#define NVSHMEM_MAJOR_VERSION 1
#define NVSHMEM_MINOR_VERSION 3
#define NVSHMEM_VENDOR_MAJOR_VERSION 3
#define NVSHMEM_VENDOR_MINOR_VERSION 4
#define NVSHMEM_VENDOR_PATCH_VERSION 5
#define NVSHMEM_VENDOR_VERSION 30405

#define NVSHMEM_TEAM_CONFIG_MASK_NUM_CONTEXTS NVSHMEM_TEAM_NUM_CONTEXTS

typedef int32_t nvshmem_team_t;
typedef nvshmem_team_t nvshmemx_team_t;

enum { NVSHMEM_TEAM_INVALID = -1, NVSHMEM_TEAM_WORLD, NVSHMEM_TEAM_SHARED, NVSHMEMX_TEAM_NODE };
enum { NVSHMEMX_SUCCESS };

enum {
    NVSHMEMX_INIT_WITH_MPI_COMM = RUSHMEM_BY_MPI,
    NVSHMEMX_INIT_WITH_SHMEM = RUSHMEM_BY_SHMEM,
    NVSHMEMX_INIT_WITH_UNIQUEID = RUSHMEM_BY_ID
};

enum {
    NVSHMEM_STATUS_NOT_INITIALIZED,
    NVSHMEM_STATUS_IS_BOOTSTRAPPED,
    NVSHMEM_STATUS_IS_INITIALIZED,
    NVSHMEM_STATUS_LIMITED_MPG,
    NVSHMEM_STATUS_FULL_MPG
};

typedef rushmem_id_t nvshmemx_uniqueid_t;

/* Only the fields that go with the flags are read. */
typedef struct {
    void *mpi_comm;
    const nvshmemx_uniqueid_t *id;
    int rank, nranks;
} nvshmemx_init_attr_t;

typedef struct {
    int num_contexts;
} nvshmem_team_config_t;

#define NVSHMEMX_UNIQUEID_INITIALIZER {{0}}
#define NVSHMEMX_INIT_ATTR_INITIALIZER {0, 0, 0, 0}
#define NVSHMEM_TEAM_CONFIG_INITIALIZER {0}

/* Set-up */

static inline int rushmem_start_nvshmem(const char *routine, unsigned flags, const nvshmemx_init_attr_t *attr) {
    rushmem_interface_t interface = {RUSHMEM_MAKER, "NVSHMEM_SYMMETRIC_SIZE", -1};
    rushmem_how_t how = {flags, 0, 0, 0};
    if (attr && flags == RUSHMEM_BY_MPI) how.subject = attr->mpi_comm;
    if (attr && flags == RUSHMEM_BY_ID) how.pe = attr->rank, how.pes = attr->nranks, how.subject = attr->id;
    return rushmem_host_start(routine, &interface, &how);
}

static inline void nvshmem_init(void) { rushmem_start_nvshmem(__func__, 0, 0); }
static inline void nvshmem_finalize(void) { rushmem_host_finalize(__func__); }
static inline void nvshmemx_hostlib_finalize(void) { rushmem_host_finalize(__func__); }
static inline int nvshmemx_init_status(void) { return rushmem_host_status(__func__); }
static inline void nvshmem_query_thread(int *provided) { *provided = NVSHMEM_THREAD_MULTIPLE; }

static inline int nvshmem_init_thread(int requested, int *provided) {
    if (provided) nvshmem_query_thread(provided);
    return rushmem_start_nvshmem(__func__, 0, 0);
}

static inline int nvshmemx_init_attr(unsigned int flags, nvshmemx_init_attr_t *attr) {
    return rushmem_start_nvshmem(__func__, flags, attr);
}

static inline int nvshmemx_hostlib_init_attr(unsigned int flags, nvshmemx_init_attr_t *attr) {
    return rushmem_start_nvshmem(__func__, flags, attr);
}

static inline int nvshmemx_get_uniqueid(nvshmemx_uniqueid_t *id) { return rushmem_host_get_uniqueid(__func__, id); }

static inline int nvshmemx_set_attr_uniqueid_args(int rank, int nranks, const nvshmemx_uniqueid_t *id,
                                                  nvshmemx_init_attr_t *attr) {
    if (attr) attr->rank = rank, attr->nranks = nranks, attr->id = id;
    return !attr;
}

static inline int nvshmemx_set_attr_mpi_comm_args(void *mpi_comm, nvshmemx_init_attr_t *attr) {
    if (attr) attr->mpi_comm = mpi_comm;
    return !attr;
}

RUSHMEM_ANYWHERE(void nvshmem_global_exit(int status), (RUSHMEM_CALL(global_exit)(status);),
                 (rushmem_host_global_exit(__func__, status);))

#define RUSHMEM_CONSTANT(prototype, ...) RUSHMEM_ANYWHERE(prototype, (__VA_ARGS__), (__VA_ARGS__))

RUSHMEM_CONSTANT(void nvshmem_info_get_version(int *major, int *minor),
                 *major = NVSHMEM_MAJOR_VERSION, *minor = NVSHMEM_MINOR_VERSION;)
RUSHMEM_CONSTANT(void nvshmemx_vendor_get_version_info(int *major, int *minor, int *patch),
                 *major = NVSHMEM_VENDOR_MAJOR_VERSION, *minor = NVSHMEM_VENDOR_MINOR_VERSION,
                 *patch = NVSHMEM_VENDOR_PATCH_VERSION;)
RUSHMEM_CONSTANT(void nvshmem_info_get_name(char *name),
                 memcpy(name, NVSHMEM_VENDOR_STRING, sizeof NVSHMEM_VENDOR_STRING);)

/* NVSHMEM's answer wherever there is no multicast. */
RUSHMEM_CONSTANT(void *nvshmemx_mc_ptr(nvshmem_team_t team, const void *ptr), return 0;)

/* Modules and launches */

struct CUmod_st;
struct CUlib_st;

static inline int nvshmemx_cumodule_init(struct CUmod_st *module) {
    return rushmem_host_add_module(__func__, RUSHMEM_MODULE, module);
}

static inline int nvshmemx_cumodule_finalize(struct CUmod_st *module) {
    return rushmem_host_remove_module(__func__, RUSHMEM_MODULE, module);
}

static inline int nvshmemx_culibrary_init(struct CUlib_st *library) {
    return rushmem_host_add_module(__func__, RUSHMEM_LIBRARY, library);
}

static inline int nvshmemx_culibrary_finalize(struct CUlib_st *library) {
    return rushmem_host_remove_module(__func__, RUSHMEM_LIBRARY, library);
}

#ifdef CUDART_VERSION

typedef struct {
    const void *kernel;
    dim3 grid, block;
    void **arguments;
    size_t shared;
    cudaStream_t stream;
} rushmem_launch_t;

static inline int rushmem_launch(void *argument) {
    rushmem_launch_t *it = (rushmem_launch_t *)argument;
    return cudaLaunchCooperativeKernel(it->kernel, it->grid, it->block, it->arguments, it->shared, it->stream);
}

static inline int nvshmemx_collective_launch_query_gridsize(const void *func, dim3 blockDims, void **args,
                                                            size_t sharedMem, int *gridsize) {
    int gpu, on_each, multiprocessors, threads = blockDims.x * blockDims.y * blockDims.z;
    int status = cudaGetDevice(&gpu);
    if (!status) status = cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, gpu);
    if (!status) status = cudaOccupancyMaxActiveBlocksPerMultiprocessor(&on_each, func, threads, sharedMem);
    if (!status) *gridsize = rushmem_host_resident_blocks(__func__, on_each, multiprocessors);
    return status;
}

static inline int nvshmemx_collective_launch(const void *func, dim3 gridDims, dim3 blockDims, void **args,
                                             size_t sharedMem, cudaStream_t stream) {
    rushmem_launch_t launch = {func, gridDims, blockDims, args, sharedMem, RUSHMEM_ON(stream)};
    if (!gridDims.x || !gridDims.y || !gridDims.z) {
        int most, status = nvshmemx_collective_launch_query_gridsize(func, blockDims, args, sharedMem, &most);
        if (status) return status;
        launch.grid.x = most, launch.grid.y = launch.grid.z = 1;
    }
    return rushmem_host_launch(__func__, rushmem_launch, &launch);
}

#endif

/* Memory and teams */

static inline void *nvshmem_malloc(size_t size) { return rushmem_host_malloc(__func__, size); }
static inline void *nvshmem_calloc(size_t count, size_t size) { return rushmem_host_calloc(__func__, count, size); }
static inline void *nvshmem_align(size_t alignment, size_t size) { return rushmem_host_align(__func__, alignment, size); }
static inline void nvshmem_free(void *ptr) { rushmem_host_free(__func__, ptr); }
static inline int nvshmemx_buffer_register(void *addr, size_t length) { return rushmem_host_register(__func__, addr, length); }
static inline int nvshmemx_buffer_unregister(void *addr) { return rushmem_host_unregister(__func__, addr); }
static inline void nvshmemx_buffer_unregister_all(void) { rushmem_host_unregister_all(__func__); }
static inline void nvshmem_team_destroy(nvshmem_team_t team) { rushmem_host_team_destroy(__func__, team); }

static inline int nvshmem_team_get_config(nvshmem_team_t team, nvshmem_team_config_t *config) {
    return rushmem_host_team_contexts(__func__, team, (int *)config);
}

static inline int nvshmem_team_split_strided(nvshmem_team_t parent_team, int start, int stride, int size,
                                             const nvshmem_team_config_t *config, long config_mask,
                                             nvshmem_team_t *new_team) {
    return rushmem_host_team_split_strided(__func__, parent_team, start, stride, size,
                                           RUSHMEM_CONTEXTS(config, config_mask), new_team);
}

static inline int nvshmem_team_split_2d(nvshmem_team_t parent_team, int xrange,
                                        const nvshmem_team_config_t *xaxis_config, long xaxis_mask,
                                        nvshmem_team_t *xaxis_team, const nvshmem_team_config_t *yaxis_config,
                                        long yaxis_mask, nvshmem_team_t *yaxis_team) {
    return rushmem_host_team_split_2d(__func__, parent_team, xrange, RUSHMEM_CONTEXTS(xaxis_config, xaxis_mask),
                                      xaxis_team, RUSHMEM_CONTEXTS(yaxis_config, yaxis_mask), yaxis_team);
}

/* Operations */

@NVSHMEM_ROUTINES@

#ifdef __cplusplus
}
#endif

#endif
