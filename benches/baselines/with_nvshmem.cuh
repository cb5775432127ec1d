// The operations of the reference kernels, from NVSHMEM.
#pragma once

#include <nvshmem.h>
#include <nvshmemx.h>

#include "harness.cuh"

// Returns this PE's symmetric buffer and the address that the operations below take for the peer's.
inline std::pair<char *, char *> start(Meeting &meeting, size_t bytes) {
    nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
    if (meeting.pe == 0) nvshmemx_get_uniqueid(&id);
    auto peers = meeting.swap(id);
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    nvshmemx_set_attr_uniqueid_args(meeting.pe, 2, meeting.pe == 0 ? &id : &peers, &attributes);
    if (nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes) != 0) exit(1);
    char *buffer = static_cast<char *>(nvshmem_malloc(bytes));
    if (!buffer) exit(1);
    return {buffer, buffer};
}

// PE 1's object, for the host to check.
template <class T> T *mapped(T *object) { return static_cast<T *>(nvshmem_ptr(object, 1)); }

inline void finish() { nvshmem_finalize(); }

#define OP __device__ __forceinline__

OP void op_quiet() { nvshmem_quiet(); }
OP void op_p(int32_t *cell, int32_t value, int pe) { nvshmem_int32_p(cell, value, pe); }
OP void op_wait(int32_t *cell, int32_t value) { nvshmem_int32_wait_until(cell, NVSHMEM_CMP_EQ, value); }

#define EVERY_TYPE(T, name)                                                                     \
    OP T op_fetch(T *cell) { return nvshmem_##name##_atomic_fetch(cell, 1); }                   \
    OP void op_set(T *cell, T value) { nvshmem_##name##_atomic_set(cell, value, 1); }           \
    OP T op_swap(T *cell, T value) { return nvshmem_##name##_atomic_swap(cell, value, 1); }
EVERY_TYPE(float, float)
EVERY_TYPE(int32_t, int32)
EVERY_TYPE(int64_t, int64)
EVERY_TYPE(uint32_t, uint32)
EVERY_TYPE(uint64_t, uint64)

// NVSHMEM 3.4.5's swap of a double returns the old bits converted as if they were an integer, which
// fails the check. Its 64-bit integer swap is the same instruction.
OP double op_fetch(double *cell) { return nvshmem_double_atomic_fetch(cell, 1); }
OP void op_set(double *cell, double value) { nvshmem_double_atomic_set(cell, value, 1); }
OP double op_swap(double *cell, double value) {
    return __longlong_as_double(op_swap(reinterpret_cast<int64_t *>(cell), int64_t(__double_as_longlong(value))));
}

#define READ_MODIFY_WRITE(name)                                                                 \
    OP void op_##name(uint64_t *cell, uint64_t value) { nvshmem_uint64_atomic_##name(cell, value, 1); } \
    OP void op_fetch_##name(uint64_t *cell, uint64_t value) { nvshmem_uint64_atomic_fetch_##name(cell, value, 1); }
READ_MODIFY_WRITE(add)
READ_MODIFY_WRITE(and)
READ_MODIFY_WRITE(or)
READ_MODIFY_WRITE(xor)

OP void op_inc(uint64_t *cell) { nvshmem_uint64_atomic_inc(cell, 1); }
OP void op_fetch_inc(uint64_t *cell) { nvshmem_uint64_atomic_fetch_inc(cell, 1); }
OP void op_compare_swap(uint64_t *cell, uint64_t expected, uint64_t value) {
    nvshmem_uint64_atomic_compare_swap(cell, expected, value, 1);
}
