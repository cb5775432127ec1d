// The reference kernels but `wave`, in the same structure and with the same defaults and checks as
// benches/kernels. Built on NVSHMEM's interface, on rocSHMEM's, and on bare instructions.
#include OPERATIONS

#ifdef __HIP__
// What HIP's cooperative groups call. The checks' copy of the headers lacks them.
extern "C" __device__ void __ockl_grid_sync();
#define SYNC_GRID() __ockl_grid_sync()
#else
#include <cooperative_groups.h>
#define SYNC_GRID() cooperative_groups::this_grid().sync()
#endif

namespace {

constexpr size_t HEAP_BYTES = 1 << 20;
constexpr Rounds PING_PONG{100, 2000}, AMO{20, 200}, BANDWIDTH{10, 10}, SYNC_COUNT{10, 1000};
constexpr uint32_t AMO_GROUPS = 64, AMO_THREADS = 256, BANDWIDTH_GROUPS = 4, BANDWIDTH_THREADS = 1024;

struct Job {
    Meeting meeting;
    char *own, *peer;
    Clock *clocks;
    void *returned;

    // Runs `start` on the first `pes` PEs, between barriers.
    template <class Start> void launch(int pes, Start start) {
        meeting.barrier();
        if (meeting.pe < pes) start();
        CUDA(cudaGetLastError());
        meeting.barrier();
    }

    bool both(bool verified) { return meeting.all(verified); }
};

std::string shape(uint32_t groups, uint32_t threads) {
    return "\"workgroups\":" + std::to_string(groups) + ",\"threads\":" + std::to_string(threads);
}

__device__ __forceinline__ void rally(int32_t *own, int32_t *peer, int me, int32_t ball, int32_t last) {
    if (me == 0) {
        while (ball++ < last) {
            op_p(peer, ball, 1);
            op_wait(own, ball);
        }
    } else {
        while (ball++ < last) {
            op_wait(own, ball);
            op_p(peer, ball, 0);
        }
    }
}

__global__ void ping_pong(int32_t *own, int32_t *peer, int me, Rounds rounds, Clock *clocks) {
    op_enter();
    if (threadIdx.x == 0) {
        rally(own + blockIdx.x, peer + blockIdx.x, me, 0, rounds.skip);
        uint64_t start = ticks();
        rally(own + blockIdx.x, peer + blockIdx.x, me, rounds.skip, rounds.total());
        stop_clock(clocks, start);
        op_quiet();
    }
    op_leave();
}

void run_ping_pong(Job &job) {
    auto *own = reinterpret_cast<int32_t *>(job.own), *peer = reinterpret_cast<int32_t *>(job.peer);
    row("ping-pong", shape(1, 32), "us", [&] {
        fill(own, 1, 0);
        job.launch(2, [&] { ping_pong<<<1, 32>>>(own, peer, job.meeting.pe, PING_PONG, job.clocks); });
        bool verified = all_are(download(own, 1), int32_t(PING_PONG.total()));
        return Trial{span_seconds(job.clocks, 1) * 1e6 / PING_PONG.timed, job.both(verified)};
    });
}

constexpr size_t BATCH = 8;

enum class Amo { Fetch, Set, Swap };

template <class T, Amo OPERATION>
__global__ void amo(T *cells, T *returned, bool per_block, Rounds rounds, Clock *clocks) {
    op_enter();
    size_t first = per_block ? blockIdx.x : 0, step = per_block ? gridDim.x : 1;
    size_t threads = size_t(gridDim.x) * blockDim.x, rank = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    uint64_t start = 0;
    auto atomic = [&](size_t round) {
        T *cell = cells + first + round * step;
        if (OPERATION == Amo::Fetch) return op_fetch(cell);
        if (OPERATION == Amo::Swap) return op_swap(cell, T(threadIdx.x + 1));
        op_set(cell, T(17));
        return T(0);
    };
    auto keep = [&](size_t round, T value) {
        if (OPERATION != Amo::Set) returned[round * threads + rank] = value;
    };
    size_t round = 0;
    for (size_t end : {size_t(rounds.skip), size_t(rounds.total())}) {
        __syncthreads();
        start = ticks();
        for (; round + BATCH <= end; round += BATCH) {
            T results[BATCH];
#pragma unroll
            for (size_t i = 0; i < BATCH; i++) results[i] = atomic(round + i);
#pragma unroll
            for (size_t i = 0; i < BATCH; i++) keep(round + i, results[i]);
        }
        for (; round < end; round++) keep(round, atomic(round));
    }
    __syncthreads();
    if (threadIdx.x == 0) op_quiet();
    __syncthreads();
    stop_clock(clocks, start);
    op_leave();
}

// For each cell, the values returned and the last are exactly the values written and the first 0.
template <class T> bool swaps_add_up(const std::vector<T> &cells, const std::vector<T> &returned) {
    size_t per_cell = returned.size() / cells.size();
    for (size_t cell = 0; cell < cells.size(); cell++) {
        std::vector<size_t> times(AMO_THREADS + 1), written(AMO_THREADS + 1, per_cell / AMO_THREADS);
        written[0] = 1;
        for (size_t i = 0; i <= per_cell; i++) {
            size_t value = size_t(i < per_cell ? returned[cell * per_cell + i] : cells[cell]);
            if (value > AMO_THREADS) return false;
            times[value]++;
        }
        if (times != written || cells[cell] == 0) return false;
    }
    return true;
}

template <class T, Amo OPERATION> void run_amo(Job &job, bool per_block, const char *op, const char *type) {
    const Rounds rounds = is_quick ? Rounds{0, 1} : AMO;
    const size_t threads = AMO_GROUPS * AMO_THREADS, kept = threads * rounds.total();
    T *own = reinterpret_cast<T *>(job.own), *peer = reinterpret_cast<T *>(job.peer);
    T *returned = static_cast<T *>(job.returned);
    size_t count = rounds.total() * (per_block ? AMO_GROUPS : 1);
    auto parameters = shape(AMO_GROUPS, AMO_THREADS) + text("addressing", per_block ? "per-block" : "per-grid") +
                      text("op", op) + text("type", type);
    row("amo", parameters, "Gop/s", [&] {
        fill(own, count, T(0));
        if (job.meeting.pe == 0 && OPERATION != Amo::Set) fill(returned, kept, T(65535));
        job.launch(1, [&] {
            amo<T, OPERATION><<<AMO_GROUPS, AMO_THREADS>>>(peer, returned, per_block, rounds, job.clocks);
        });
        bool verified = true;
        if (job.meeting.pe == 0) {
            auto cells = download(peers(peer, count), count);
            if (OPERATION == Amo::Fetch) verified = all_are(cells, T(0)) && all_are(download(returned, kept), T(0));
            if (OPERATION == Amo::Set) verified = all_are(cells, T(17));
            if (OPERATION == Amo::Swap) verified = swaps_add_up(cells, download(returned, kept));
        }
        return Trial{threads * rounds.timed / span_seconds(job.clocks, AMO_GROUPS) / 1e9, job.both(verified)};
    });
}

template <Amo OPERATION> void run_amo_types(Job &job, bool per_block, const char *op) {
    run_amo<float, OPERATION>(job, per_block, op, "f32");
    run_amo<double, OPERATION>(job, per_block, op, "f64");
    run_amo<int32_t, OPERATION>(job, per_block, op, "i32");
    run_amo<int64_t, OPERATION>(job, per_block, op, "i64");
    run_amo<uint32_t, OPERATION>(job, per_block, op, "u32");
    run_amo<uint64_t, OPERATION>(job, per_block, op, "u64");
}

template <class Atomic>
__global__ void __launch_bounds__(BANDWIDTH_THREADS) atomic_bw(uint64_t *cells, size_t count, bool mapped, Rounds rounds, Clock *clocks) {
    op_enter();
    size_t threads = size_t(gridDim.x) * blockDim.x, rank = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    size_t strides = count / threads, rest = count % threads;
    uint64_t start = 0;
    for (uint32_t i = 0; i < rounds.total(); i++) {
        if (i == rounds.skip) start = ticks();
        for (size_t stride = 0; stride < strides; stride++) {
            Atomic::apply(cells + stride * threads + rank, i);
            __syncthreads();
        }
        if (rest > 0) {
            if (rank < rest) Atomic::apply(cells + strides * threads + rank, i);
            __syncthreads();
        }
        // Through a mapping, a thread's writes to one cell stay in order. A network may swap them.
        if (!mapped && threadIdx.x == 0) op_quiet();
        SYNC_GRID();
    }
    if (rank == 0) op_quiet();
    stop_clock(clocks, start);
    op_leave();
}

template <class Atomic> void run_atomic_bw(Job &job, size_t largest) {
    auto *own = reinterpret_cast<uint64_t *>(job.own), *peer = reinterpret_cast<uint64_t *>(job.peer);
    for (size_t bytes = 8; bytes <= largest; bytes *= 2) {
        auto trial = [&](Rounds rounds) {
            size_t count = bytes / 8;
            bool mapped = is_mapped(peer);
            void *arguments[] = {&peer, &count, &mapped, &rounds, &job.clocks};
            fill(own, count, Atomic::BEFORE);
            job.launch(1, [&] {
                CUDA(cudaLaunchCooperativeKernel((void *)atomic_bw<Atomic>, BANDWIDTH_GROUPS, BANDWIDTH_THREADS, arguments, 0, nullptr));
            });
            bool verified = job.meeting.pe == 0 || all_are(download(own, count), Atomic::after(rounds.total()));
            return Trial{bytes * rounds.timed / span_seconds(job.clocks, BANDWIDTH_GROUPS) / 1e9, job.both(verified)};
        };
        bool single_round = trial({0, 1}).verified;
        auto parameters = shape(BANDWIDTH_GROUPS, BANDWIDTH_THREADS) + text("op", Atomic::NAME) +
                          ",\"bytes\":" + std::to_string(bytes);
        row("atomic-bw", parameters, "GB/s", [&] {
            Trial timed = trial(BANDWIDTH);
            return Trial{timed.value, timed.verified && single_round};
        });
    }
}

// Each thread keeps whether it was told the right counts.
__global__ void sync_count(uint32_t *right, Rounds rounds, Clock *clocks) {
    __shared__ int shared[2];
    const int index = threadIdx.x, n = blockDim.x;
    op_enter();
    if (index < 2) shared[index] = 10 * (index + 1);
    __syncthreads_count(0);
    bool is_right = shared[0] + shared[1] == 30;
    const int cases[][2] = {{0, 0}, {1, n}, {index % 2, n / 2}, {-1, n}, {index, n - 1}};
    for (auto it : cases) is_right &= __syncthreads_count(it[0]) == it[1];
    uint64_t start = 0;
    for (uint32_t round = 0; round < rounds.total(); round++) {
        if (round == rounds.skip) start = ticks();
        is_right &= __syncthreads_count((index + round) % 2) == (n + int(round % 2)) / 2;
    }
    stop_clock(clocks, start);
    right[blockIdx.x * n + index] = is_right;
    op_leave();
}

void run_sync_count(Job &job) {
    auto *right = static_cast<uint32_t *>(job.returned);
    for (uint32_t threads : {10, 32, 40, 64, 70, 128, 130, 240, 256, 512, 723, 1024}) {
        row("sync-count", shape(2, threads), "ns", [&] {
            fill(right, 2 * threads, 0u);
            job.launch(2, [&] { sync_count<<<2, threads>>>(right, SYNC_COUNT, job.clocks); });
            return Trial{span_seconds(job.clocks, 2) * 1e9 / SYNC_COUNT.timed, job.both(all_are(download(right, 2 * threads), 1u))};
        });
    }
}

constexpr uint64_t ONES = UINT64_MAX;

// The name, the call in iteration i, and a cell before and after n iterations.
#define EVERY_ATOMIC(X)                                  \
    X(inc, (cell), 0, n)                                 \
    X(fetch_inc, (cell), 0, n)                           \
    X(add, (cell, 1), 0, n)                              \
    X(fetch_add, (cell, 1), 0, n)                        \
    X(and, (cell, ONES << (i + 1)), ONES, ONES << n)     \
    X(fetch_and, (cell, ONES << (i + 1)), ONES, ONES << n) \
    X(or, (cell, ONES << i), 0, ONES)                    \
    X(fetch_or, (cell, ONES << i), 0, ONES)              \
    X(xor, (cell, 1), 0, n % 2)                          \
    X(fetch_xor, (cell, 1), 0, n % 2)                    \
    X(swap, (cell, i + 1), 0, n)                         \
    X(set, (cell, i + 1), 0, n)                          \
    X(compare_swap, (cell, i, i + 1), 0, n)

#define DEFINE(name, arguments, before, afterwards)                                  \
    struct Atomic_##name {                                                           \
        static constexpr const char *NAME = #name;                                   \
        static constexpr uint64_t BEFORE = before;                                   \
        static uint64_t after(uint64_t n) { return afterwards; }                     \
        __device__ static void apply(uint64_t *cell, uint64_t i) { op_##name arguments; } \
    };
EVERY_ATOMIC(DEFINE)

}  // namespace

int main(int argc, char **argv) {
    Job job{join(argc, argv)};
    size_t largest = strtoull(argv[2], nullptr, 10);
    std::tie(job.own, job.peer) = start(job.meeting, std::max(HEAP_BYTES, largest));
    CUDA(cudaMalloc(&job.clocks, AMO_GROUPS * sizeof(Clock)));
    CUDA(cudaMalloc(&job.returned, size_t(8) * AMO_GROUPS * AMO_THREADS * AMO.total()));

    run_ping_pong(job);
    for (bool per_block : {true, false}) {
        run_amo_types<Amo::Fetch>(job, per_block, "fetch");
        run_amo_types<Amo::Set>(job, per_block, "set");
        run_amo_types<Amo::Swap>(job, per_block, "swap");
    }
#define RUN(name, ...) run_atomic_bw<Atomic_##name>(job, largest);
    EVERY_ATOMIC(RUN)
    run_sync_count(job);

    job.meeting.barrier();
    finish();
}
