// NVSHMEM's routines in kernels, on two or more PEs. An argument names a misuse to commit instead.
#include <nvshmem.h>
#include <nvshmemx.h>
#include <unistd.h>

#include "check.h"

namespace {

constexpr nvshmem_team_t WORLD = NVSHMEM_TEAM_WORLD;
constexpr int LARGEST = 5003;

struct Ring {
    int me = nvshmem_my_pe(), pes = nvshmem_n_pes(), next = (me + 1) % pes, previous = (me + pes - 1) % pes;
    __device__ Ring() {}
};

__device__ __noinline__ void meet() { nvshmem_barrier_all(); }

__device__ int thread_index() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }

// The same calls for a thread, a warp and a block.
#define GROUP(Name, prefix, suffix, threads)                                                         \
    struct Name {                                                                                    \
        static __device__ int size() { return threads; }                                             \
        FORWARD(put, prefix##int_put##suffix) FORWARD(get, prefix##int_get_nbi##suffix)              \
        FORWARD(iput, prefix##int_iput##suffix) FORWARD(iget, prefix##iget32##suffix)                \
        FORWARD(putmem, prefix##putmem_nbi##suffix) FORWARD(put_signal, prefix##int_put_signal##suffix) \
        FORWARD(barrier_on, prefix##barrier##suffix) FORWARD(sync_all, prefix##sync_all##suffix)     \
        FORWARD(broadcast, prefix##int_broadcast##suffix) FORWARD(fcollect, prefix##int_fcollect##suffix) \
        FORWARD(alltoall, prefix##int_alltoall##suffix) FORWARD(sum, prefix##int_sum_reduce##suffix) \
        FORWARD(scatter, prefix##int_sum_reducescatter##suffix)                                      \
    };
#define FORWARD(name, routine) \
    template <class... A> static __device__ __forceinline__ void name(A... arguments) { routine(arguments...); }

GROUP(Thread, nvshmem_, , 1)
GROUP(Warp, nvshmemx_, _warp, 32)
GROUP(Block, nvshmemx_, _block, blockDim.x * blockDim.y * blockDim.z)

// Threads write the source backwards and late, with no barrier before the call, and read the
// destination with none after it.
template <class G> __global__ void __launch_bounds__(1024)
groups(nvshmem_team_t team, int *dest, int *source, uint64_t *signal, int count) {
    extern __shared__ int dynamic[];
    const Ring ring;
    const int me = ring.me, pes = ring.pes, first = thread_index(), rank = nvshmem_team_my_pe(team);
    int round = 0;
    auto each = [&](int length, auto work) {
        for (int i = first; i < length; i += G::size()) work(length - 1 - i);
    };
    auto prepare = [&] {
        G::barrier_on(WORLD);
        round += 1000;
        if (first == G::size() - 1) __nanosleep(20000);
        each(count * pes, [&](int i) { source[i] = round + i + me; });
    };
    auto expect = [&](int length, auto value) { each(length, [&](int i) { CHECK(dest[i] == round + value(i)); }); };
    auto pe_of = [&](int rank) { return nvshmem_team_translate_pe(team, rank, WORLD); };
    if (first < 16) dynamic[first] = first;

    prepare(), G::put(dest, source, count, ring.next), G::barrier_on(WORLD);
    expect(count, [&](int i) { return i + ring.previous; });
    prepare(), G::sync_all(), G::get(dest, source + 1, count, ring.next), nvshmem_quiet();
    expect(count, [&](int i) { return i + 1 + ring.next; });
    prepare(), G::iput(dest, source, 1, 2, count, ring.next), G::barrier_on(WORLD);
    expect(count, [&](int i) { return 2 * i + ring.previous; });
    prepare(), G::sync_all(), G::iget(dest, source, 1, 2, count, ring.next);
    expect(count, [&](int i) { return 2 * i + ring.next; });
    prepare(), G::putmem((char *)dest + 1, (char *)source + 4, 3, ring.next), G::barrier_on(WORLD);
    CHECK(unsigned(dest[0]) >> 8 == round + 1 + ring.previous);
    uint64_t signals = nvshmem_signal_fetch(signal) + 2;
    prepare(), G::put_signal(dest, source, count, signal, 2, NVSHMEM_SIGNAL_ADD, ring.next);
    CHECK(nvshmem_signal_wait_until(signal, NVSHMEM_CMP_GE, signals) == signals);
    expect(count, [&](int i) { return i + ring.previous; });

    prepare(), G::broadcast(team, dest, source, count, 1);
    expect(count, [&](int i) { return i + pe_of(1); });
    prepare(), G::fcollect(team, dest, source, count);
    expect(count * pes, [&](int i) { return i % count + pe_of(i / count); });
    prepare(), G::alltoall(team, dest, source, count);
    expect(count * pes, [&](int i) { return rank * count + i % count + pe_of(i / count); });
    auto total = [&](int i) { return (round + i) * pes + pes * (pes - 1) / 2 - round; };
    prepare(), G::sum(team, dest, source, count);
    expect(count, total);
    prepare(), G::scatter(team, dest, source, count);
    expect(count, [&](int i) { return total(rank * count + i); });
    if (first < 16) CHECK(dynamic[first] == first);
}

#define ELEMENT(name, T, value)                                   \
    nvshmem_##name##_p((T *)cells, (T)(value), next), meet();       \
    CHECK(nvshmem_##name##_g((T *)cells, next) == (T)(value));      \
    meet();

#define ATOMICS(name, T)                                                                    \
    {                                                                                       \
        T *cell = (T *)cells;                                                               \
        nvshmem_##name##_atomic_set(cell, -2, next), nvshmem_quiet();                       \
        nvshmem_##name##_atomic_inc(cell, next), nvshmem_##name##_atomic_add(cell, 7, next); \
        nvshmem_fence();                                                                    \
        CHECK(nvshmem_##name##_atomic_fetch_inc(cell, next) == 6);                          \
        CHECK(nvshmem_##name##_atomic_fetch_add(cell, -8, next) == 7);                      \
        CHECK(nvshmem_##name##_atomic_compare_swap(cell, 1, 2, next) == -1);                \
        CHECK(nvshmem_##name##_atomic_compare_swap(cell, -1, 13, next) == -1);              \
        CHECK(nvshmem_##name##_atomic_fetch_and(cell, 7, next) == 13);                      \
        CHECK(nvshmem_##name##_atomic_fetch_or(cell, 3, next) == 5);                        \
        CHECK(nvshmem_##name##_atomic_fetch_xor(cell, 9, next) == 7);                       \
        nvshmem_##name##_atomic_and(cell, 11, next), nvshmem_fence();                       \
        nvshmem_##name##_atomic_or(cell, 6, next), nvshmem_fence();                         \
        nvshmem_##name##_atomic_xor(cell, 3, next), nvshmem_quiet();                        \
        CHECK(nvshmem_##name##_atomic_swap(cell, -5, next) == 13);                          \
        CHECK(nvshmem_##name##_atomic_fetch(cell, next) == -5);                             \
    }

__global__ void elements(uint64_t *cells, nvshmem_team_t reversed) {
    const Ring ring;
    const int next = ring.next;
    ELEMENT(schar, signed char, -3) ELEMENT(ushort, unsigned short, 60000) ELEMENT(half, half, 1.5f)
    ELEMENT(float, float, -0.25f) ELEMENT(double, double, 1e100) ELEMENT(longlong, long long, -(1ll << 40))
    ATOMICS(int32, int32_t) ATOMICS(int64, int64_t)
    nvshmem_double_atomic_set((double *)cells, 2.5, next), nvshmem_quiet();
    CHECK(nvshmem_double_atomic_swap((double *)cells, 0.0, next) == 2.5);

    // A source and a destination in the thread's own memory.
    short local[3] = {-1, 5, 9}, *own = (short *)(cells + 1);
    nvshmem_short_put(own, local, 3, next);
    nvshmem_short_wait_until(own + 2, NVSHMEM_CMP_GT, 8), meet();
    nvshmem_short_get(local, own + 1, 2, next);
    CHECK(local[0] == 5 && local[1] == 9);
    int status[3] = {0, 0, 1};
    size_t indices[3];
    CHECK(nvshmem_short_test(own, NVSHMEM_CMP_LT, 0) && !nvshmem_ushort_test((unsigned short *)own, NVSHMEM_CMP_LE, 9));
    nvshmem_short_wait_until_all(own, 3, status, NVSHMEM_CMP_NE, 9);
    CHECK(nvshmem_short_wait_until_any(own, 3, status, NVSHMEM_CMP_GE, 5) == 1);
    CHECK(nvshmem_short_wait_until_some(own, 3, indices, nullptr, NVSHMEM_CMP_GE, 5) == 2 && indices[1] == 2);
    CHECK(nvshmem_short_test_any(own, 3, status, NVSHMEM_CMP_EQ, 9) == SIZE_MAX);
    CHECK(nvshmem_short_test_some_vector(own, 3, indices, nullptr, NVSHMEM_CMP_EQ, local) == 1 && indices[0] == 2);
    CHECK(!nvshmem_short_test_all(own, 3, nullptr, NVSHMEM_CMP_GT, 0));
    nvshmemx_signal_op(cells + 2, 4, NVSHMEM_SIGNAL_SET, next);
    nvshmem_uint64_wait_until(cells + 2, NVSHMEM_CMP_EQ, 4), meet();

    auto *peers = (uint64_t *)nvshmem_ptr(cells + 2, next);
    CHECK((peers != nullptr) == (nvshmem_team_n_pes(NVSHMEM_TEAM_SHARED) == ring.pes) && (!peers || *peers == 4));
    CHECK(nvshmem_team_my_pe(reversed) == ring.pes - 1 - ring.me && nvshmem_team_my_pe(NVSHMEM_TEAM_INVALID) == -1);
    CHECK(nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE) == ring.pes);
}

// Each type has its own function for 16 bytes, in the one collective.
__global__ void reductions(double *real, half *halves) {
    const Ring ring;
    real[threadIdx.x] = ring.me - 0.5 * threadIdx.x, halves[threadIdx.x] = half(float(threadIdx.x));
    nvshmemx_double_max_reduce_block(WORLD, real, real, blockDim.x);
    nvshmemx_half_sum_reduce_block(WORLD, halves, halves, blockDim.x);
    CHECK(real[threadIdx.x] == ring.pes - 1 - 0.5 * threadIdx.x && float(halves[threadIdx.x]) == threadIdx.x * ring.pes);
}

// With as many threads as the GPU holds, and 32 registers each, there is no room for the courier.
__global__ void __launch_bounds__(1024, 2) crowd(unsigned *cells) {
    const Ring ring;
    if (threadIdx.x % 64 == 0) CHECK(nvshmem_uint_atomic_fetch_inc(cells, ring.next) < gridDim.x * 16);
    __syncthreads();
}

// All blocks must be running.
__global__ void together(unsigned *cell) {
    if (threadIdx.x == 0) nvshmem_uint_atomic_inc(cell, Ring().next);
    if (threadIdx.x == 0) nvshmem_uint_wait_until(cell, NVSHMEM_CMP_EQ, gridDim.x);
    __syncthreads();
}

__global__ void misuse(char what, int *cell) {
    int local;
    if (what == 'p') nvshmem_int_p(cell, 1, -1);
    if (what == 'a') nvshmem_int_p(&local, 1, 0);
    if (what == 'm') nvshmem_long_atomic_inc((long *)(cell + 1), 0);
    if (what == 'c') nvshmem_int_wait_until(cell, 9, 0);
    if (what == 'e') nvshmem_global_exit(7);
}

template <class T> T *zeros(size_t count) { return static_cast<T *>(nvshmem_calloc(count, sizeof(T))); }

}  // namespace

int main(int argc, char **argv) {
    nvshmem_init();
    int me = nvshmem_my_pe(), pes = nvshmem_n_pes(), gpus, most;
    CHECK(cudaGetDeviceCount(&gpus) == cudaSuccess);
    cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus);
    int *dest = zeros<int>(LARGEST * pes), *source = zeros<int>(LARGEST * pes);
    if (argc > 1 && me == 0) misuse<<<1, 1>>>(argv[1][0], dest);
    FINISH_KERNELS();
    uint64_t *signal = zeros<uint64_t>(1);
    nvshmem_team_t reversed;
    CHECK(!nvshmem_team_split_strided(WORLD, pes - 1, -1, pes, nullptr, 0, &reversed));

    for (nvshmem_team_t team : {WORLD, reversed}) {
        for (int count : {3, LARGEST}) {
            groups<Thread><<<1, 1, 64>>>(team, dest, source, signal, count < 1500 ? count : 1500);
            groups<Warp><<<1, dim3(8, 4), 64>>>(team, dest, source, signal, count);
            for (dim3 block : {dim3(1024), dim3(5, 7, 3)}) groups<Block><<<1, block, 64>>>(team, dest, source, signal, count);
            FINISH_KERNELS();
        }
    }
    elements<<<1, 1>>>(zeros<uint64_t>(3), reversed);
    FINISH_KERNELS();
    reductions<<<1, 77>>>(zeros<double>(77), zeros<half>(77));
    FINISH_KERNELS();

    unsigned *cells = zeros<unsigned>(3), *arrived = cells + 1;
    CHECK(!nvshmemx_collective_launch_query_gridsize((void *)crowd, 1024, nullptr, 0, &most));
    crowd<<<4 * most, 1024>>>(cells);
    FINISH_KERNELS();
    nvshmem_barrier_all();
    CHECK(nvshmem_uint_g(cells, me) == 64u * most);

    cudaStream_t stream;
    void *arguments[] = {&arrived};
    CHECK(!cudaStreamCreate(&stream) && !nvshmemx_collective_launch_query_gridsize((void *)together, 256, arguments, 0, &most));
    CHECK(nvshmemx_collective_launch((void *)together, 4 * most, 256, arguments, 0, stream) && cudaGetLastError());
    CHECK(!nvshmemx_collective_launch((void *)together, 0, 256, arguments, 0, stream));
    FINISH_KERNELS();
    CHECK(nvshmem_uint_g(arrived, me) == unsigned(most));

    // The program's own graph, with a source that is not symmetric.
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    unsigned one = 1, *plain, *total = cells + 2;
    CHECK(!cudaMalloc(&plain, 4) && !cudaMemcpy(plain, &one, 4, cudaMemcpyDefault));
    // The courier of this barrier leaves during the capture.
    nvshmem_barrier_all();
    CHECK(!cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    usleep(10000);
    nvshmemx_uint_put_on_stream(total, plain, 1, (me + 1) % pes, stream);
    nvshmemx_barrier_all_on_stream(stream);
    nvshmemx_uint_sum_reduce_on_stream(WORLD, total, total, 1, stream);
    nvshmemx_barrier_all_on_stream(stream);
    CHECK(!cudaStreamEndCapture(stream, &graph) && !cudaGraphInstantiate(&ready, graph, 0));
    CHECK(!cudaGraphLaunch(ready, stream) && !cudaGraphLaunch(ready, stream));
    FINISH_KERNELS();
    CHECK(nvshmem_uint_g(total, me) == unsigned(pes));
    nvshmem_finalize();
    puts("passed");
}
