// rocSHMEM's interface, as rushmem provides it: for AMD GPUs with clang, and for NVIDIA's with nvcc.

#ifndef RUSHMEM_ROCSHMEM_HPP
#define RUSHMEM_ROCSHMEM_HPP

#pragma GCC system_header

#include "../rushmem/gpu.h"

namespace rocshmem {

@ROCSHMEM_CONSTANTS@

typedef int32_t rocshmem_team_t;

constexpr rocshmem_team_t ROCSHMEM_TEAM_INVALID = -1, ROCSHMEM_TEAM_WORLD = 0, ROCSHMEM_TEAM_SHARED = 1;

// A context is the handle of its team.
enum class rocshmem_ctx_t : int32_t {};

constexpr rocshmem_ctx_t ROCSHMEM_CTX_DEFAULT = rocshmem_ctx_t(ROCSHMEM_TEAM_WORLD);
constexpr rocshmem_ctx_t ROCSHMEM_CTX_INVALID = rocshmem_ctx_t(ROCSHMEM_TEAM_INVALID);

// A context's options change nothing.
constexpr int ROCSHMEM_CTX_ZERO = 0, ROCSHMEM_CTX_NOSTORE = 1, ROCSHMEM_CTX_SERIALIZED = 2,
              ROCSHMEM_CTX_WG_PRIVATE = 4, ROCSHMEM_CTX_SHARED = 8;

constexpr int ROCSHMEM_SUCCESS = 0, ROCSHMEM_ERROR = 1;
constexpr unsigned ROCSHMEM_INIT_WITH_MPI_COMM = RUSHMEM_BY_MPI, ROCSHMEM_INIT_WITH_UNIQUEID = RUSHMEM_BY_ID;

typedef rushmem_id_t rocshmem_uniqueid_t;

// Only the fields that go with the flags are read.
struct rocshmem_init_attr_t {
    int rank, nranks;
    rocshmem_uniqueid_t uid;
    void *mpi_comm;
};

struct rocshmem_team_config_t {
    int num_contexts;
};

// Set-up

static inline int rushmem_start(const char *routine, rushmem_how_t how) {
    rushmem_interface_t interface = {RUSHMEM_MAKER, "ROCSHMEM_HEAP_SIZE", -1};
#if defined __HIP__ || defined __HIP_PLATFORM_AMD__
    (void)hipGetDevice(&interface.gpu);
#endif
    return rushmem_host_start(routine, &interface, &how);
}

static inline void rocshmem_init() { rushmem_start(__func__, {RUSHMEM_BY_LAUNCHER, 0, 0, nullptr}); }

template <class Communicator> static inline void rocshmem_init(Communicator mpi_comm) {
    rushmem_start(__func__, {RUSHMEM_BY_MPI, 0, 0, &mpi_comm});
}

static inline void rocshmem_query_thread(int *provided) { *provided = ROCSHMEM_THREAD_MULTIPLE; }

static inline int rocshmem_init_thread(int requested, int *provided) {
    if (provided) rocshmem_query_thread(provided);
    return rushmem_start(__func__, {RUSHMEM_BY_LAUNCHER, 0, 0, nullptr});
}

static inline int rocshmem_init_attr(unsigned int flags, rocshmem_init_attr_t *attr) {
    if (attr && flags == RUSHMEM_BY_ID) return rushmem_start(__func__, {flags, attr->rank, attr->nranks, &attr->uid});
    return rushmem_start(__func__, {flags, 0, 0, attr && flags == RUSHMEM_BY_MPI ? attr->mpi_comm : nullptr});
}

static inline int rocshmem_get_uniqueid(rocshmem_uniqueid_t *uid) { return rushmem_host_get_uniqueid(__func__, uid); }

static inline int rocshmem_set_attr_uniqueid_args(int rank, int nranks, rocshmem_uniqueid_t *uid,
                                                  rocshmem_init_attr_t *attr) {
    if (!uid || !attr) return ROCSHMEM_ERROR;
    attr->rank = rank, attr->nranks = nranks, attr->uid = *uid;
    return ROCSHMEM_SUCCESS;
}

static inline void rocshmem_finalize() {
#if defined __HIP__ || defined __HIP_PLATFORM_AMD__
    // The program's kernels may still be using the heap.
    (void)hipDeviceSynchronize();
#endif
    rushmem_host_finalize(__func__);
}

RUSHMEM_ANYWHERE(void rocshmem_global_exit(int status), (RUSHMEM_CALL(global_exit)(status);),
                 (rushmem_host_global_exit(__func__, status);))
RUSHMEM_ANYWHERE(int rocshmem_my_pe(), (return RUSHMEM_CALL(team_my_pe)(ROCSHMEM_TEAM_WORLD);),
                 (return rushmem_host_early_place(__func__, false);))
RUSHMEM_ANYWHERE(int rocshmem_n_pes(), (return RUSHMEM_CALL(team_n_pes)(ROCSHMEM_TEAM_WORLD);),
                 (return rushmem_host_early_place(__func__, true);))

// A workgroup has no state of its own, so these only synchronise it.
RUSHMEM_DEVICE(void rocshmem_wg_init(), (__syncthreads();), ())
RUSHMEM_DEVICE(void rocshmem_wg_finalize(), (__syncthreads();), ())
RUSHMEM_DEVICE(void rocshmem_wg_init_thread(int requested, int *provided),
               (*provided = ROCSHMEM_THREAD_MULTIPLE; __syncthreads();), ())

// Memory and teams

static inline void *rocshmem_malloc(size_t size) { return rushmem_host_malloc(__func__, size); }
static inline void *rocshmem_calloc(size_t count, size_t size) { return rushmem_host_calloc(__func__, count, size); }
static inline void *rocshmem_align(size_t alignment, size_t size) { return rushmem_host_align(__func__, alignment, size); }
static inline void rocshmem_free(void *ptr) { rushmem_host_free(__func__, ptr); }
static inline void rocshmem_team_destroy(rocshmem_team_t team) { rushmem_host_team_destroy(__func__, team); }

static inline int rocshmem_team_split_strided(rocshmem_team_t parent_team, int start, int stride, int size,
                                              const rocshmem_team_config_t *config, long config_mask,
                                              rocshmem_team_t *new_team) {
    return rushmem_host_team_split_strided(__func__, parent_team, start, stride, size,
                                           RUSHMEM_CONTEXTS(config, config_mask), new_team);
}

// Contexts

RUSHMEM_DEVICE(int rocshmem_wg_team_create_ctx(rocshmem_team_t team, long options, rocshmem_ctx_t *ctx),
               (*ctx = rocshmem_ctx_t(team); return RUSHMEM_CALL(create_ctx)(team);), ())
RUSHMEM_DEVICE(int rocshmem_wg_ctx_create(int64_t options, rocshmem_ctx_t *ctx),
               (return rocshmem_wg_team_create_ctx<Lazy_>(ROCSHMEM_TEAM_WORLD, options, ctx);), ())
RUSHMEM_DEVICE(int rocshmem_wg_ctx_create(rocshmem_ctx_t *ctx), (return rocshmem_wg_ctx_create<Lazy_>(0, ctx);), ())
RUSHMEM_DEVICE(void rocshmem_wg_ctx_destroy(rocshmem_ctx_t *ctx), (RUSHMEM_CALL(destroy_ctx)();), ())
RUSHMEM_ANYWHERE(int rocshmem_ctx_my_pe(rocshmem_ctx_t ctx), (return RUSHMEM_CALL(team_my_pe)(int(ctx));),
                 (return rushmem_host_team_my_pe(__func__, int(ctx));))
RUSHMEM_ANYWHERE(int rocshmem_ctx_n_pes(rocshmem_ctx_t ctx), (return RUSHMEM_CALL(team_n_pes)(int(ctx));),
                 (return rushmem_host_team_n_pes(__func__, int(ctx));))

static inline int rocshmem_ctx_create(int64_t options, rocshmem_ctx_t *ctx) {
    *ctx = ROCSHMEM_CTX_DEFAULT;
    return ROCSHMEM_SUCCESS;
}

static inline void rocshmem_ctx_destroy(rocshmem_ctx_t ctx) { rushmem_host_quiet(__func__, RUSHMEM_NOW); }

// Operations

@ROCSHMEM_ROUTINES@

}

#endif
