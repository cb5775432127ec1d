// The calls of operations.cu, from NVSHMEM's interface.
#pragma once

constexpr bool IS_LIMIT = false;

#define WORDS(it) reinterpret_cast<uint32_t *>(it.dest), reinterpret_cast<uint32_t *>(it.source), it.bytes / 4
#define WORLD NVSHMEM_TEAM_WORLD

template <Scope SCOPE> OP void wait_for_signal(Part it) {
    if (threadIdx.x == 0) nvshmem_signal_wait_until(it.signal, NVSHMEM_CMP_EQ, it.count);
    SCOPE == WAVE ? __syncwarp() : __syncthreads();
}

// Returns what it fetched, or 0.
template <Scope SCOPE, Op CALL> OP uint64_t call_in_kernel(Part it) {
#define IN_SCOPE(thread, group, ...)                                  \
    if constexpr (SCOPE == THREAD) nvshmem_##thread(__VA_ARGS__);     \
    else if constexpr (SCOPE == WAVE) nvshmemx_##group##_warp(__VA_ARGS__); \
    else nvshmemx_##group##_block(__VA_ARGS__)
    if constexpr (CALL == P || CALL == P_AND_QUIET) nvshmem_uint64_p(it.cell(), CALL == P ? 7 : it.count, 1);
    if constexpr (CALL == P_AND_QUIET) nvshmem_quiet();
    if constexpr (CALL == G) return nvshmem_uint64_g(it.origin(), 1);
    if constexpr (CALL == ADD) nvshmem_uint64_atomic_add(it.cell(), 1, 1);
    if constexpr (CALL == FETCH_ADD) return nvshmem_uint64_atomic_fetch_add(it.cell(), 1, 1);
    if constexpr (CALL == SWAP) return nvshmem_uint64_atomic_swap(it.cell(), it.count, 1);
    if constexpr (CALL == COMPARE_SWAP) return nvshmem_uint64_atomic_compare_swap(it.cell(), it.count - 1, it.count, 1);
    if constexpr (CALL == CONTENDED_ADD) nvshmem_uint64_atomic_add(it.common, 1, 1);
    if constexpr (CALL == CONTENDED_FETCH_ADD) return nvshmem_uint64_atomic_fetch_add(it.common, 1, 1);
    if constexpr (CALL == PUT) { IN_SCOPE(putmem, putmem, it.dest, it.source, it.bytes, 1); }
    if constexpr (CALL == GET) { IN_SCOPE(getmem, getmem, it.dest, it.source, it.bytes, 1); }
    if constexpr (CALL == STRIDED_PUT) nvshmemx_uint64_iput_block(it.cell(), it.origin(), 2, 2, it.bytes / 8, 1);
    if constexpr (CALL == STRIDED_GET) nvshmemx_uint64_iget_block(it.cell(), it.origin(), 2, 2, it.bytes / 8, 1);
    if constexpr (CALL == PING_PONG) {
        if (it.me == 0) nvshmem_uint64_p(it.signal, it.count, 1);
        nvshmem_uint64_wait_until(it.signal, NVSHMEM_CMP_EQ, it.count);
        if (it.me == 1) nvshmem_uint64_p(it.signal, it.count, 0);
    }
    if constexpr (CALL == PUT_SIGNAL) {
        if (it.me == 1) wait_for_signal<SCOPE>(it);
        IN_SCOPE(putmem_signal, putmem_signal, it.dest, it.source, it.bytes, it.signal, it.count, NVSHMEM_SIGNAL_SET, 1 - it.me);
        if (it.me == 0) wait_for_signal<SCOPE>(it);
    }
    if constexpr (CALL == BARRIER) { IN_SCOPE(barrier_all, barrier_all); }
    if constexpr (CALL == BROADCAST) nvshmemx_uint32_broadcast_block(WORLD, WORDS(it), 0);
    if constexpr (CALL == FCOLLECT) nvshmemx_uint32_fcollect_block(WORLD, WORDS(it));
    if constexpr (CALL == ALLTOALL) nvshmemx_uint32_alltoall_block(WORLD, WORDS(it));
    if constexpr (CALL == REDUCE_SCATTER) nvshmemx_uint32_sum_reducescatter_block(WORLD, WORDS(it));
    if constexpr (CALL == SUM) nvshmemx_uint32_sum_reduce_block(WORLD, WORDS(it));
    if constexpr (CALL == MAX)
        nvshmemx_double_max_reduce_block(WORLD, reinterpret_cast<double *>(it.dest), reinterpret_cast<double *>(it.source), it.bytes / 8);
    return 0;
}

inline void call_on_stream(Op op, Part it, cudaStream_t stream) {
    switch (op) {
    case PUT: nvshmemx_putmem_on_stream(it.dest, it.source, it.bytes, 1, stream); break;
    case GET: nvshmemx_getmem_on_stream(it.dest, it.source, it.bytes, 1, stream); break;
    case PUT_SIGNAL:
        if (it.me == 1) nvshmemx_signal_wait_until_on_stream(it.signal, NVSHMEM_CMP_EQ, it.count, stream);
        nvshmemx_putmem_signal_on_stream(it.dest, it.source, it.bytes, it.signal, it.count, NVSHMEM_SIGNAL_SET, 1 - it.me, stream);
        if (it.me == 0) nvshmemx_signal_wait_until_on_stream(it.signal, NVSHMEM_CMP_EQ, it.count, stream);
        break;
    case BARRIER: nvshmemx_barrier_all_on_stream(stream); break;
    case BROADCAST: nvshmemx_uint32_broadcast_on_stream(WORLD, WORDS(it), 0, stream); break;
    case FCOLLECT: nvshmemx_uint32_fcollect_on_stream(WORLD, WORDS(it), stream); break;
    case ALLTOALL: nvshmemx_uint32_alltoall_on_stream(WORLD, WORDS(it), stream); break;
    case REDUCE_SCATTER: nvshmemx_uint32_sum_reducescatter_on_stream(WORLD, WORDS(it), stream); break;
    default: nvshmemx_uint32_sum_reduce_on_stream(WORLD, WORDS(it), stream);
    }
}

// A put is complete only after the quiet.
inline void call_and_wait(Op op, Part it, cudaStream_t) {
    switch (op) {
    case PUT: nvshmem_putmem(it.dest, it.source, it.bytes, 1), nvshmem_quiet(); break;
    case GET: nvshmem_getmem(it.dest, it.source, it.bytes, 1); break;
    case BARRIER: nvshmem_barrier_all(); break;
    case BROADCAST: nvshmem_uint32_broadcast(WORLD, WORDS(it), 0); break;
    default: nvshmem_uint32_sum_reduce(WORLD, WORDS(it));
    }
}
