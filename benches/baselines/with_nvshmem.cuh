// The operations of the reference kernels, from NVSHMEM's interface.
#pragma once

#include <nvshmem.h>
#include <nvshmemx.h>

#include "harness.cuh"

// Returns this PE's symmetric buffer and the address that the operations below take for the peer's.
inline std::pair<char *, char *> start(Meeting &meeting, size_t bytes) {
    nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
    if (meeting.pe == 0) nvshmemx_get_uniqueid(&id);
    id = meeting.gather(id)[0];
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    nvshmemx_set_attr_uniqueid_args(meeting.pe, meeting.pes, &id, &attributes);
    if (nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes) != 0) exit(1);
    char *buffer = static_cast<char *>(nvshmem_malloc(bytes));
    if (!buffer) exit(1);
    return {buffer, buffer};
}

// PE 1's object, for PE 0's host to check.
template <class T> T *peers(T *object, size_t count) {
    nvshmem_getmem(object, object, count * sizeof(T), 1);
    return object;
}

inline bool is_mapped(void *object) { return nvshmem_ptr(object, 1) && nvshmem_ptr(object, 0); }

inline void finish() { nvshmem_finalize(); }

#define OP __device__ __forceinline__

OP void op_enter() {}
OP void op_leave() {}
OP void op_quiet() { nvshmem_quiet(); }
OP void op_p(int32_t *cell, int32_t value, int pe) { nvshmem_int32_p(cell, value, pe); }
OP void op_wait(int32_t *cell, int32_t value) { nvshmem_int32_wait_until(cell, NVSHMEM_CMP_EQ, value); }

#define ATOMIC(type, name, ...) nvshmem_##type##_atomic_##name(__VA_ARGS__, 1)
#include "atomics.cuh"

// NVSHMEM 3.4.5's swap of a double returns the old bits converted as if they were an integer, which
// fails the check. Its 64-bit integer swap is the same instruction.
OP double op_fetch(double *cell) { return nvshmem_double_atomic_fetch(cell, 1); }
OP void op_set(double *cell, double value) { nvshmem_double_atomic_set(cell, value, 1); }
OP double op_swap(double *cell, double value) {
    return __longlong_as_double(op_swap(reinterpret_cast<int64_t *>(cell), int64_t(__double_as_longlong(value))));
}
