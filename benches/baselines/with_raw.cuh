// The operations of the reference kernels as bare system-scoped instructions on a mapped peer, with
// no library and no checks.
#pragma once

#include <cuda/atomic>

#include "harness.cuh"

// From this PE's buffer to each PE's.
__constant__ ptrdiff_t heap_distances[8];

// Returns this PE's buffer and the address that the operations below take for the peer's.
inline std::pair<char *, char *> start(Meeting &meeting, size_t bytes) {
    char *own;
    cudaIpcMemHandle_t handle;
    CUDA(cudaMalloc(&own, bytes));
    CUDA(cudaIpcGetMemHandle(&handle, own));
    std::vector<ptrdiff_t> distances;
    for (cudaIpcMemHandle_t each : meeting.gather(handle)) {
        void *theirs = own;
        if (int(distances.size()) != meeting.pe) CUDA(cudaIpcOpenMemHandle(&theirs, each, cudaIpcMemLazyEnablePeerAccess));
        distances.push_back(static_cast<char *>(theirs) - own);
    }
    CUDA(cudaMemcpyToSymbol(heap_distances, distances.data(), distances.size() * sizeof(ptrdiff_t)));
    return {own, own + distances[meeting.pe == 0]};
}

// PE 1's object, for PE 0's host to check.
template <class T> T *peers(T *object, size_t) { return object; }

inline bool is_mapped(void *) { return true; }

inline void finish() {}

#define OP __device__ __forceinline__

constexpr auto RELAXED = cuda::memory_order_relaxed;

template <class T> OP auto word(T *cell) { return cuda::atomic_ref<T, cuda::thread_scope_system>(*cell); }
OP unsigned long long *wide(uint64_t *cell) { return reinterpret_cast<unsigned long long *>(cell); }

OP void op_enter() {}
OP void op_leave() {}
OP void op_quiet() { __threadfence_system(); }
OP void op_p(int32_t *cell, int32_t value, int) { word(cell).store(value, RELAXED); }
OP void op_wait(int32_t *cell, int32_t value) {
    while (word(cell).load(RELAXED) != value) {}
}

template <class T> OP T op_fetch(T *cell) { return word(cell).load(RELAXED); }
template <class T> OP void op_set(T *cell, T value) { word(cell).store(value, RELAXED); }
template <class T> OP T op_swap(T *cell, T value) { return word(cell).exchange(value, RELAXED); }
OP uint64_t op_swap(uint64_t *cell, uint64_t value) { return atomicExch_system(wide(cell), value); }

#define READ_MODIFY_WRITE(name, Name)                                                           \
    OP void op_##name(uint64_t *cell, uint64_t value) { atomic##Name##_system(wide(cell), value); } \
    OP void op_fetch_##name(uint64_t *cell, uint64_t value) { op_##name(cell, value); }
READ_MODIFY_WRITE(add, Add)
READ_MODIFY_WRITE(and, And)
READ_MODIFY_WRITE(or, Or)
READ_MODIFY_WRITE(xor, Xor)

OP void op_inc(uint64_t *cell) { op_add(cell, 1); }
OP void op_fetch_inc(uint64_t *cell) { op_add(cell, 1); }
OP void op_compare_swap(uint64_t *cell, uint64_t expected, uint64_t value) {
    atomicCAS_system(wide(cell), expected, value);
}
