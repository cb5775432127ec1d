// The limits of the calls of operations.cu: what any library must do, with no checks and on aligned
// buffers. For a collective that is one word to and from each peer, and a copy of its traffic.
#pragma once

constexpr bool IS_LIMIT = true;

template <class T> OP T *on(int pe, T *own) { return reinterpret_cast<T *>(reinterpret_cast<char *>(own) + heap_distances[pe]); }

template <Scope SCOPE> OP void sync_group() {
    if (SCOPE != THREAD) SCOPE == WAVE ? __syncwarp() : __syncthreads();
}

// The compiler may not keep what it loads from one round to the next.
template <class Unit>
OP void copy_units(char *dest, const char *source, uint32_t count, uint32_t rank, uint32_t size, uint32_t stride = 1) {
    auto to = reinterpret_cast<Unit *>(dest);
    auto from = reinterpret_cast<const Unit *>(source);
    asm volatile("" ::: "memory");
    uint32_t next = rank;
    for (Unit units[8]; next + 7 * size < count; next += 8 * size) {
        for (int k = 0; k < 8; k++) units[k] = from[(next + k * size) * stride];
        for (int k = 0; k < 8; k++) to[(next + k * size) * stride] = units[k];
    }
    if (count <= size) {
        if (next < count) to[next * stride] = from[next * stride];
    } else if (next < count) {
        Unit units[8];
        for (int k = 0; k < 8; k++) if (next + k * size < count) units[k] = from[(next + k * size) * stride];
        for (int k = 0; k < 8; k++) if (next + k * size < count) to[(next + k * size) * stride] = units[k];
    }
}

template <Scope SCOPE> OP void copy(char *dest, const char *source, size_t bytes) {
    auto align = [](const char *address) { return const_cast<char *>(address) - reinterpret_cast<size_t>(address) % 16; };
    uint32_t size = SCOPE == THREAD ? 1 : SCOPE == WAVE ? 32 : blockDim.x;
    sync_group<SCOPE>();
    copy_units<uint4>(align(dest), align(source), (bytes + 15) / 16, SCOPE == WORKGROUP ? threadIdx.x : threadIdx.x % size, size);
    sync_group<SCOPE>();
}

OP void await(uint64_t *cell, uint64_t least) {
    while (word(cell).load(cuda::memory_order_acquire) < least) {}
}

OP void tell(uint64_t *cell, uint64_t value) { word(cell).store(value, cuda::memory_order_release); }

// Only a barrier must make earlier writes visible.
OP void hear_from_all(Part it, bool fences) {
    if (fences) cuda::atomic_thread_fence(cuda::memory_order_release, cuda::thread_scope_system);
    for (int pe = 0; pe < it.pes; pe++)
        if (pe != it.me) atomicAdd_system(wide(on(pe, it.signal)), 1);
    await(it.signal, it.count * (it.pes - 1));
}

// As many bytes, read and written, as a PE's share of a collective's.
__host__ __device__ inline size_t traffic(Op op, Part it) {
    if (op == REDUCE_SCATTER) return it.bytes * (it.pes + 1) / 2;
    return it.bytes * (op == FCOLLECT || op == ALLTOALL ? it.pes : 1);
}

template <Scope SCOPE, Op CALL> OP uint64_t call_in_kernel(Part it) {
    uint64_t *cell = on(1, CALL == CONTENDED_ADD || CALL == CONTENDED_FETCH_ADD ? it.common : it.cell());
    bool leads = threadIdx.x == 0;
    if (CALL == P || CALL == P_AND_QUIET) op_set(cell, it.count);
    if (CALL == P_AND_QUIET) op_quiet();
    if (CALL == G) return op_fetch(on(1, it.origin()));
    if (CALL == ADD) op_add(cell, 1);
    if (CALL == FETCH_ADD) return atomicAdd_system(wide(cell), 1);
    if (CALL == SWAP) return op_swap(cell, it.count);
    if (CALL == COMPARE_SWAP) return atomicCAS_system(wide(cell), it.count - 1, it.count);
    if (CALL == CONTENDED_ADD && threadIdx.x % 32 == 0) op_add(cell, 32);
    if (CALL == CONTENDED_FETCH_ADD) return __shfl_sync(~0u, threadIdx.x % 32 ? 0 : atomicAdd_system(wide(cell), 32), 0);
    if (CALL == PUT) copy<SCOPE>(on(1, it.dest), it.source, it.bytes);
    if (CALL == GET) copy<SCOPE>(it.dest, on(1, it.source), it.bytes);
    if (CALL == STRIDED_PUT || CALL == STRIDED_GET) {
        copy_units<uint64_t>(on(1, it.dest), it.source, it.bytes / 8, threadIdx.x, blockDim.x, 2);
        __syncthreads();
    }
    if (CALL == PING_PONG) {
        if (it.me == 0) op_set(on(1, it.signal), it.count);
        while (op_fetch(it.signal) != it.count) {}
        if (it.me == 1) op_set(on(0, it.signal), it.count);
    }
    if (CALL == PUT_SIGNAL) {
        if (leads) await(it.signal, it.count - 1 + it.me);
        copy<SCOPE>(on(1 - it.me, it.dest), it.source, it.bytes);
        if (leads) tell(on(1 - it.me, it.signal), it.count);
    }
    if (CALL >= BARRIER) {
        if (CALL == BARRIER) sync_group<SCOPE>();
        if (leads) hear_from_all(it, CALL == BARRIER);
        CALL == BARRIER ? sync_group<SCOPE>() : copy<SCOPE>(it.dest, it.source, traffic(CALL, it));
    }
    return 0;
}

// One launch for a small call.
__global__ static void small_call(Op op, Part it) {
    if (op == PUT_SIGNAL) call_in_kernel<WORKGROUP, PUT_SIGNAL>(it);
    else if (op == BARRIER) call_in_kernel<WORKGROUP, BARRIER>(it);
    else if (op > BARRIER && threadIdx.x == 0) hear_from_all(it, false);
    if (op != PUT_SIGNAL) copy<WORKGROUP>(it.dest, it.source, traffic(op, it));
}

inline void call_on_stream(Op op, Part it, cudaStream_t stream) {
    // A wait is an entry of its own in the queue.
    if (op == PUT_SIGNAL) small_call<<<1, 256, 0, stream>>>(PUT, it);
    if (traffic(op, it) < 64 << 10) small_call<<<1, 256, 0, stream>>>(op, it);
    else CUDA(cudaMemcpyAsync(it.dest, it.source, traffic(op, it), cudaMemcpyDeviceToDevice, stream));
}

inline void call_and_wait(Op op, Part it, cudaStream_t stream) {
    call_on_stream(op, it, stream);
    CUDA(cudaStreamSynchronize(stream));
}
