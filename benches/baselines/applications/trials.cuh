// What the applications share: options, symmetric buffers, random inputs and timing.
#pragma once

#include <cooperative_groups.h>

#include <chrono>
#include <map>

namespace applications {

// Lets a kernel run in any shape, within the 64 registers that rushmem's kernels get.
#define KERNEL __global__ void __launch_bounds__(1024, 1)
#define PART __device__ __forceinline__

// This thread's share of `0..count` when all of the grid take turns.
#define GRID_SHARE(index, count) \
    for (uint32_t index = blockIdx.x * blockDim.x + threadIdx.x; index < (count); index += gridDim.x * blockDim.x)

PART void sync_grid() { cooperative_groups::this_grid().sync(); }

PART void quiet_block() {
    __syncthreads();
    if (threadIdx.x == 0) nvshmem_quiet();
}

// SplitMix64.
__host__ __device__ inline uint64_t random(uint64_t index) {
    uint64_t bits = (index + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

inline float fraction(uint64_t bits) { return float(bits >> 40) / (1 << 24); }

struct Options {
    std::vector<std::string> words;

    bool has(const char *name) const { return std::count(words.begin(), words.end(), name) > 0; }

    double real(const char *name) const {
        auto word = std::find(words.begin(), words.end(), name);
        if (words.end() - word >= 2) return std::stod(word[1]);
        fprintf(stderr, "%s needs %s\n", words[0].c_str(), name);
        exit(2);
    }

    uint32_t count(const char *name) const { return real(name); }
};

// It starts as zeros, or as this PE's `values`.
template <class T> struct Symmetric {
    T *data;

    explicit Symmetric(size_t count) : data(static_cast<T *>(nvshmem_malloc(count * sizeof(T)))) {
        if (!data) exit(1);
        CUDA(cudaMemset(data, 0, count * sizeof(T)));
        CUDA(cudaDeviceSynchronize());
    }
    Symmetric(const T *values, size_t count) : Symmetric(count) {
        CUDA(cudaMemcpy(data, values, count * sizeof(T), cudaMemcpyDefault));
        CUDA(cudaDeviceSynchronize());
    }
    explicit Symmetric(const std::vector<T> &values) : Symmetric(values.data(), values.size()) {}
    Symmetric(const Symmetric &) = delete;
    ~Symmetric() { nvshmem_free(data); }
};

// Runs a kernel on all PEs, between barriers, and returns this PE's seconds.
template <class... A> double timed(const Options &options, bool cooperative, void (*kernel)(A...), A... values) {
    void *arguments[] = {&values...}, *entry = reinterpret_cast<void *>(kernel);
    uint32_t blocks = options.count("--workgroups"), threads = options.count("--threads");
    // This loads the kernel, which the launch would otherwise do.
    cudaFuncAttributes attributes;
    CUDA(cudaFuncGetAttributes(&attributes, entry));
    nvshmem_barrier_all();
    auto start = std::chrono::steady_clock::now();
    CUDA(cooperative ? cudaLaunchCooperativeKernel(entry, blocks, threads, arguments, 0, nullptr)
                     : cudaLaunchKernel(entry, blocks, threads, arguments, 0, nullptr));
    CUDA(cudaDeviceSynchronize());
    std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    nvshmem_barrier_all();
    return seconds.count();
}

// One PE's launch.
struct Result {
    double seconds;
    bool is_right;
};

struct Outcome {
    uint32_t rounds;
    double micros;
    bool verified;
};

// The median over the trials of the slowest PE's time for a round. Only PE 0 learns it.
template <class Run> Outcome repeat(const Options &options, uint32_t rounds, Run trial) {
    Symmetric<Result> own(1), all(nvshmem_n_pes());
    std::vector<double> times(options.count("--trials"));
    bool verified = true;
    for (double &time : times) {
        Result result = trial();
        CUDA(cudaMemcpy(own.data, &result, sizeof result, cudaMemcpyDefault));
        CUDA(cudaDeviceSynchronize());
        nvshmem_putmem(all.data + nvshmem_my_pe(), own.data, sizeof result, 0);
        nvshmem_barrier_all();
        for (Result each : download(all.data, nvshmem_n_pes())) {
            time = std::max(time, each.seconds);
            verified &= each.is_right;
        }
    }
    std::sort(times.begin(), times.end());
    return {rounds, times[times.size() / 2] * 1e6 / rounds, verified};
}

}  // namespace applications
