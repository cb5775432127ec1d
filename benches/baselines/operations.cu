// Times and verifies the calls of `rushmem bench operations` on NVSHMEM's interface, or their limits.
#include <chrono>
#include <cstring>

#include OPERATIONS

// NVSHMEM has some of these names too.
namespace bench {

#include "operations.h"

enum Scope { THREAD, WAVE, WORKGROUP };

// One group's part of a call's buffers, and which call this is, from 1.
struct Part {
    char *dest, *source;
    size_t bytes;
    uint64_t *common, *signal, count;
    int me, pes;

    __host__ __device__ uint64_t *cell() const { return reinterpret_cast<uint64_t *>(dest); }
    __host__ __device__ uint64_t *origin() const { return reinterpret_cast<uint64_t *>(source); }
};

#ifdef LIMITS
#include "calls_raw.cuh"
#else
#include "calls_nvshmem.cuh"
#endif

template <Scope SCOPE, Op CALL> __device__ __forceinline__ void repeat(Part part, Rounds rounds, Clock *clocks) {
    if (CALL < PING_PONG) {
        size_t size = SCOPE == THREAD ? 1 : SCOPE == WAVE ? warpSize : blockDim.x;
        part.bytes /= gridDim.x * blockDim.x / size;
        size_t start = (blockIdx.x * blockDim.x + threadIdx.x) / size * part.bytes;
        part.dest += start, part.source += start;
    }
    uint64_t start = 0, sum = 0;
#pragma unroll 1
    for (int phase = 0; phase < 2; phase++) {
        start = ticks();
        for (uint32_t round = 0; round < (phase == 0 ? rounds.skip : rounds.timed); round++) {
            part.count++;
            sum += call_in_kernel<SCOPE, CALL>(part);
        }
        __syncthreads();
        if (threadIdx.x == 0) op_quiet();
        __syncthreads();
    }
    stop_clock(clocks, start);
    if (sum != 0) *part.cell() += sum;
}

// Only a transfer is launched with more than 256 threads, so no other kernel's registers are limited.
template <Scope SCOPE, Op CALL>
__global__ void __launch_bounds__(CALL <= PUT && SCOPE != WAVE ? 1024 : 256) kernel(Part part, Rounds rounds, Clock *clocks) {
    repeat<SCOPE, CALL>(part, rounds, clocks);
}

using Kernel = void (*)(Part, Rounds, Clock *);

template <Scope SCOPE, Op... KNOWN> Kernel among(Op op) {
    Kernel found = nullptr;
    ((found = op == KNOWN ? kernel<SCOPE, KNOWN> : found), ...);
    return found;
}

Kernel kernel_for(Call call) {
    std::string caller = call.caller;
    if (caller == "thread")
        return among<THREAD, P, P_AND_QUIET, G, ADD, FETCH_ADD, SWAP, COMPARE_SWAP, CONTENDED_ADD, CONTENDED_FETCH_ADD, PUT,
                     GET, PING_PONG, BARRIER>(call.op);
    if (caller == "wave") return among<WAVE, PUT, GET, PUT_SIGNAL, BARRIER>(call.op);
    if (caller == "workgroup")
        return among<WORKGROUP, PUT, GET, STRIDED_PUT, STRIDED_GET, PUT_SIGNAL, BARRIER, BROADCAST, FCOLLECT, ALLTOALL,
                     REDUCE_SCATTER, SUM, MAX>(call.op);
    return nullptr;
}

struct Job {
    Meeting meeting;
    char *heap;
    Clock *clocks;
    cudaStream_t stream;
};

// The source, the destination with its guards, and the words to signal with.
constexpr size_t DEST = MOST_BYTES + PAGE, FLAGS = DEST + MOST_BYTES + PAGE, HEAP = FLAGS + PAGE;

// The seconds that the timed rounds take.
double seconds_of(Job &job, Call call, Part part, Rounds rounds) {
    bool calls = part.me < callers_of(call, part.pes), blocks = call.caller == std::string("host");
    double seconds = 0;
    job.meeting.barrier();
    if (Kernel kernel = kernel_for(call)) {
        if (calls) kernel<<<call.workgroups, call.threads>>>(part, rounds, job.clocks);
        CUDA(cudaGetLastError());
        seconds = span_seconds(job.clocks, call.workgroups);
    } else if (calls) {
        for (uint32_t count : {rounds.skip, rounds.timed}) {
            auto start = std::chrono::steady_clock::now();
            for (uint32_t i = 0; i < count; i++) {
                part.count++;
                blocks ? call_and_wait(call.op, part, job.stream) : call_on_stream(call.op, part, job.stream);
            }
            CUDA(cudaStreamSynchronize(job.stream));
            seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        }
    }
    job.meeting.barrier();
    return seconds;
}

void measure(Job &job, Call call, int trials) {
    int me = job.meeting.pe, pes = job.meeting.pes;
    if (IS_LIMIT) call.skew = 0;
    size_t guarded = call.skew + dest_bytes(call, pes) + 2 * GUARD;
    char *dest = job.heap + DEST + call.skew;
    auto flags = reinterpret_cast<uint64_t *>(job.heap + FLAGS);
    Part part{dest, job.heap, call.op <= LOCK ? dest_bytes(call, pes) : call.bytes, reinterpret_cast<uint64_t *>(dest), flags, 0, me, pes};
    Rounds rounds{call.rounds / 10 + 1, call.rounds};
    CUDA(cudaMemset(job.heap + DEST - GUARD, 0, guarded));
    CUDA(cudaMemset(flags, 0, PAGE));
    std::vector<double> times;
    for (int trial = 0; trial < trials; trial++, part.count += rounds.total())
        times.push_back(seconds_of(job, call, part, rounds) * 1e6 / rounds.timed / (call.op < PING_PONG ? groups_of(call) : 1));
    std::sort(times.begin(), times.end());
    // A limit is not the whole operation.
    bool right = IS_LIMIT || is_right(call, me, pes, part.count, download(job.heap + DEST - GUARD, guarded).data());
    cudaFuncAttributes attributes{};
    if (Kernel kernel = kernel_for(call)) CUDA(cudaFuncGetAttributes(&attributes, kernel));
    printf("{\"value\":%g,\"registers\":%d,\"verified\":%s}\n", times[trials / 2], attributes.numRegs,
           job.meeting.all(right) ? "true" : "false");
    fflush(stdout);
}

void measure_all(Job job, FILE *calls) {
    job.heap = start(job.meeting, HEAP).first;
    std::vector<uint32_t> words(MOST_BYTES / 4);
    for (size_t i = 0; i < words.size(); i++) words[i] = given(job.meeting.pe, i);
    CUDA(cudaMemcpy(job.heap, words.data(), MOST_BYTES, cudaMemcpyDefault));
    CUDA(cudaMalloc(&job.clocks, 1024 * sizeof(Clock)));
    CUDA(cudaStreamCreateWithFlags(&job.stream, cudaStreamNonBlocking));
    for (Call call; read_call(calls, &call);) measure(job, call, is_quick ? 1 : 5);
    job.meeting.barrier();
    finish();
}

}  // namespace bench

int main(int argc, char **argv) {
    Meeting meeting = join(argc, argv);
    FILE *calls = fopen(argv[2], "r");
    if (!calls) return perror(argv[2]), 2;
    bench::measure_all({meeting}, calls);
}
