// The operations of the reference kernels, from rocSHMEM's interface.
#pragma once

#include <cassert>

#include <rocshmem/rocshmem.hpp>

#include "harness.cuh"

using namespace rocshmem;

// Returns this PE's symmetric buffer and the address that the operations below take for the peer's.
inline std::pair<char *, char *> start(Meeting &, size_t bytes) {
    rocshmem_init();
    char *buffer = static_cast<char *>(rocshmem_malloc(bytes));
    if (!buffer) exit(1);
    return {buffer, buffer};
}

// PE 1's object, for PE 0's host to check.
template <class T> T *peers(T *object, size_t count) {
    rocshmem_getmem(object, object, count * sizeof(T), 1);
    return object;
}

inline bool is_mapped(void *object) { return rocshmem_ptr(object, 1) && rocshmem_ptr(object, 0); }

inline void finish() { rocshmem_finalize(); }

#define OP __device__ __forceinline__

OP rocshmem_ctx_t &context() {
    __shared__ rocshmem_ctx_t of_workgroup;
    return of_workgroup;
}

OP void op_enter() {
    rocshmem_wg_init();
    int status = rocshmem_wg_ctx_create(ROCSHMEM_CTX_WG_PRIVATE, &context());
    assert(status == 0);
}

OP void op_leave() {
    rocshmem_wg_ctx_destroy(&context());
    rocshmem_wg_finalize();
}

OP void op_quiet() { rocshmem_ctx_quiet(context()); }
OP void op_p(int32_t *cell, int32_t value, int pe) { rocshmem_ctx_int_p(context(), cell, value, pe); }
OP void op_wait(int32_t *cell, int32_t value) { rocshmem_int_wait_until(cell, ROCSHMEM_CMP_EQ, value); }

#define ATOMIC(type, name, ...) rocshmem_ctx_##type##_atomic_##name(context(), __VA_ARGS__, 1)
#include "atomics.cuh"
EVERY_TYPE(double, double)
