// The rows of `rushmem bench operations` on NVSHMEM's interface, for two PEs, with the same checks.
#include <chrono>

#include OPERATIONS

namespace {

constexpr size_t KIB = 1 << 10, MIB = 1 << 20, LARGEST = 16 * MIB + 256;

enum Op { Put, PutSignal, Barrier, Broadcast, Fcollect, Alltoall, Sum };
const char *const NAMES[] = {"put", "putsignal", "barrier", "broadcast", "fcollect", "alltoall", "sum"};

// No workgroups means a stream.
struct Call {
    Op op;
    size_t bytes, skew;
    uint32_t workgroups;
};

const Call CALLS[] = {
    {Put, 4 * KIB, 0, 1},     {Put, 16 * MIB, 0, 4},    {Put, 16 * MIB, 0, 32},      {Put, 16 * MIB, 1, 32},
    {PutSignal, 16, 0, 1},    {PutSignal, 40000, 0, 1}, {Barrier, 0, 0, 1},          {Broadcast, 8, 0, 1},
    {Broadcast, MIB, 0, 1},   {Fcollect, 8, 0, 1},      {Fcollect, 40000, 0, 1},     {Alltoall, 8, 0, 1},
    {Alltoall, 40000, 0, 1},  {Sum, 8, 0, 1},           {Sum, 4 * KIB, 0, 1},        {Sum, 40004, 0, 1},
    {Sum, MIB, 0, 1},         {Put, 8, 0, 0},           {Put, 16 * MIB, 0, 0},       {Barrier, 0, 0, 0},
    {Broadcast, 16 * MIB, 0, 0}, {Alltoall, MIB, 0, 0}, {Sum, 8, 0, 0},              {Sum, 400004, 0, 0},
    {Sum, 16 * MIB, 0, 0},
};

struct Buffers {
    char *dest, *source;
    uint64_t *signal;
    size_t bytes;
};

__host__ __device__ uint32_t *words(char *bytes) { return reinterpret_cast<uint32_t *>(bytes); }

__global__ void operation(Op op, Buffers b, Rounds rounds, Clock *clocks) {
    size_t each = b.bytes / gridDim.x, mine = blockIdx.x * each;
    int me = nvshmem_my_pe();
    auto send = [&](uint64_t count) {
        nvshmemx_putmem_signal_block(b.dest, b.source, b.bytes, b.signal, count, NVSHMEM_SIGNAL_SET, 1 - me);
    };
    auto wait = [&](uint64_t count) {
        if (threadIdx.x == 0) nvshmem_signal_wait_until(b.signal, NVSHMEM_CMP_EQ, count);
        __syncthreads();
    };
    uint64_t start = 0;
    for (uint32_t round = 0; round < rounds.total(); round++) {
        if (round == rounds.skip) start = ticks();
        switch (op) {
        case Put: nvshmemx_putmem_block(b.dest + mine, b.source + mine, each, 1); break;
        case PutSignal: me == 0 ? (send(round + 1), wait(round + 1)) : (wait(round + 1), send(round + 1)); break;
        case Barrier: nvshmemx_barrier_all_block(); break;
        case Broadcast: nvshmemx_uint32_broadcast_block(NVSHMEM_TEAM_WORLD, words(b.dest), words(b.source), b.bytes / 4, 0); break;
        case Fcollect: nvshmemx_uint32_fcollect_block(NVSHMEM_TEAM_WORLD, words(b.dest), words(b.source), b.bytes / 4); break;
        case Alltoall: nvshmemx_uint32_alltoall_block(NVSHMEM_TEAM_WORLD, words(b.dest), words(b.source), b.bytes / 4); break;
        case Sum: nvshmemx_uint32_sum_reduce_block(NVSHMEM_TEAM_WORLD, words(b.dest), words(b.source), b.bytes / 4); break;
        }
    }
    __syncthreads();
    if (threadIdx.x == 0) nvshmem_quiet();
    stop_clock(clocks, start);
}

void queue(Op op, Buffers b, cudaStream_t stream) {
    uint32_t *dest = words(b.dest), *source = words(b.source);
    switch (op) {
    case Barrier: nvshmemx_barrier_all_on_stream(stream); break;
    case Broadcast: nvshmemx_uint32_broadcast_on_stream(NVSHMEM_TEAM_WORLD, dest, source, b.bytes / 4, 0, stream); break;
    case Alltoall: nvshmemx_uint32_alltoall_on_stream(NVSHMEM_TEAM_WORLD, dest, source, b.bytes / 4, stream); break;
    case Sum: nvshmemx_uint32_sum_reduce_on_stream(NVSHMEM_TEAM_WORLD, dest, source, b.bytes / 4, stream); break;
    default: nvshmemx_putmem_on_stream(b.dest, b.source, b.bytes, 1, stream);
    }
}

// Every byte of PE i's source is i + 1.
char expected(Call call, int me, size_t index) {
    switch (call.op) {
    case Put: return me;
    case PutSignal: return 2 - me;
    case Broadcast: return 1;
    case Sum: return 3;
    default: return index / call.bytes + 1;
    }
}

Trial trial(Meeting &meeting, Call call, char *heap, Clock *clocks, cudaStream_t stream) {
    Rounds rounds{2, call.bytes < 100 * KIB ? 200u : 10u};
    Buffers b{heap + call.skew, heap + LARGEST, reinterpret_cast<uint64_t *>(heap + 2 * LARGEST), call.bytes};
    size_t dest_len = call.bytes * (call.op == Fcollect || call.op == Alltoall ? 2 : 1);
    CUDA(cudaMemset(heap, 0, 2 * LARGEST + 8));
    CUDA(cudaMemset(b.source, meeting.pe + 1, dest_len));
    bool calls = call.op != Put || meeting.pe == 0;
    double seconds = 0;
    if (call.workgroups > 0) {
        meeting.barrier();
        if (calls) operation<<<call.workgroups, 256>>>(call.op, b, rounds, clocks);
        meeting.barrier();
        seconds = span_seconds(clocks, call.workgroups);
    } else {
        for (uint32_t count : {rounds.skip, rounds.timed}) {
            meeting.barrier();
            auto start = std::chrono::steady_clock::now();
            for (uint32_t i = 0; calls && i < count; i++) queue(call.op, b, stream);
            CUDA(cudaStreamSynchronize(stream));
            seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        }
        meeting.barrier();
    }
    auto dest = download(b.dest, dest_len);
    bool verified = true;
    for (size_t i = 0; i < dest_len; i++) verified &= dest[i] == expected(call, meeting.pe, i);
    return {seconds * 1e6 / rounds.timed, meeting.swap(verified) && verified};
}

}  // namespace

int main(int argc, char **argv) {
    Meeting meeting = join(argc, argv);
    char *heap = start(meeting, 2 * LARGEST + 8).first;
    Clock *clocks;
    cudaStream_t stream;
    CUDA(cudaMalloc(&clocks, 32 * sizeof(Clock)));
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    for (Call call : CALLS) {
        auto interface = call.workgroups ? "kernel " + std::to_string(call.workgroups) + "x256" : "stream";
        auto op = std::string(NAMES[call.op]) + (call.skew ? ", misaligned" : "");
        auto parameters = "\"bytes\":" + std::to_string(call.bytes) + text("interface", interface.c_str()) + text("op", op.c_str());
        row("operations", parameters, "us", [&] { return trial(meeting, call, heap, clocks, stream); });
    }
    meeting.barrier();
    finish();
}
