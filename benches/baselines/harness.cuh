// What the baselines share: checking CUDA calls, timing, and rows in the form of `rushmem bench --json`.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "on_hip.h"

#define CUDA(call)                                                                      \
    do {                                                                                \
        cudaError_t status = (call);                                                    \
        if (status != cudaSuccess) {                                                    \
            fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(status));             \
            exit(1);                                                                    \
        }                                                                               \
    } while (0)

struct Rounds {
    uint32_t skip, timed;
    __host__ __device__ uint32_t total() const { return skip + timed; }
};

struct Clock {
    uint64_t start, end;
};

// The clock that rushmem's kernels read, and the seconds in each of its ticks.
#ifdef __HIP__
__device__ inline uint64_t ticks() { return wall_clock64(); }

inline double tick_seconds() {
    int gpu, kilohertz;
    CUDA(hipGetDevice(&gpu));
    CUDA(hipDeviceGetAttribute(&kilohertz, hipDeviceAttributeWallClockRate, gpu));
    return 1e-3 / kilohertz;
}
#else
__device__ inline uint64_t ticks() {
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
    return now;
}

inline double tick_seconds() { return 1e-9; }
#endif

__device__ inline void stop_clock(Clock *clocks, uint64_t start) {
    if (threadIdx.x == 0) clocks[blockIdx.x] = {start, ticks()};
}

template <class T> std::vector<T> download(const T *source, size_t count) {
    std::vector<T> values(count);
    CUDA(cudaMemcpy(values.data(), source, count * sizeof(T), cudaMemcpyDefault));
    return values;
}

template <class T> void fill(T *dest, size_t count, T value) {
    std::vector<T> values(count, value);
    CUDA(cudaMemcpy(dest, values.data(), count * sizeof(T), cudaMemcpyDefault));
    CUDA(cudaDeviceSynchronize());
}

template <class T> bool all_are(const std::vector<T> &values, T expected) {
    return std::all_of(values.begin(), values.end(), [&](T value) { return value == expected; });
}

// From the first workgroup's start to the last one's end.
inline double span_seconds(const Clock *clocks, size_t count) {
    uint64_t start = UINT64_MAX, end = 0;
    for (Clock clock : download(clocks, count)) {
        start = std::min(start, clock.start);
        end = std::max(end, clock.end);
    }
    return (end - start) * tick_seconds();
}

// A JSON member, to follow another.
inline std::string text(const char *name, const char *value) {
    return std::string(",\"") + name + "\":\"" + value + "\"";
}

struct Trial {
    double value;
    bool verified;
};

// One trial of few rounds, which is enough to verify a slow transport.
inline bool is_quick = false;

// Prints the median of the trials. `parameters` is the inside of a JSON object.
template <class Run>
void row(const char *name, const std::string &parameters, const char *unit, Run run) {
    std::vector<double> values;
    bool verified = true;
    int trials = is_quick ? 1 : 5;
    for (int i = 0; i < trials; i++) {
        Trial trial = run();
        values.push_back(trial.value);
        verified &= trial.verified;
    }
    std::sort(values.begin(), values.end());
    printf("{\"name\":\"%s\",\"value\":%g,\"unit\":\"%s\",\"verified\":%s,%s}\n", name, values[trials / 2], unit,
           verified ? "true" : "false", parameters.c_str());
}

inline int number_in(const char *variable) { return getenv(variable) ? atoi(getenv(variable)) : 0; }

// The processes of `rushmem run`, which meet through files in a directory that starts empty.
struct Meeting {
    std::filesystem::path directory;
    int pe = number_in("RUSHMEM_PE"), pes = number_in("RUSHMEM_PES"), step = 0;

    // Waits for all PEs and returns their values.
    template <class T> std::vector<T> gather(T value) {
        auto file = [&](int step, int owner) { return directory / (std::to_string(step) + "." + std::to_string(owner)); };
        auto draft = file(step, pe).concat(".draft");
        std::ofstream(draft, std::ios::binary).write(reinterpret_cast<char *>(&value), sizeof value);
        std::filesystem::rename(draft, file(step, pe));
        std::vector<T> values(pes, value);
        for (int owner = 0; owner < pes; owner++) {
            while (!std::filesystem::exists(file(step, owner))) std::this_thread::yield();
            std::ifstream(file(step, owner), std::ios::binary).read(reinterpret_cast<char *>(&values[owner]), sizeof value);
        }
        // All have read the one before.
        std::filesystem::remove(file(step++ - 1, pe));
        return values;
    }

    bool all(bool holds) { return all_are(gather<char>(holds), char(true)); }

    void barrier() {
        CUDA(cudaDeviceSynchronize());
        gather('.');
    }
};

// Picks this PE's GPU, and silences all PEs but 0.
inline Meeting join(int argc, char **argv) {
    is_quick = argc == 4 && argv[3] == std::string("quick");
    if (argc != 3 && !is_quick) {
        fprintf(stderr, "usage: rushmem run %s EMPTY_DIRECTORY LARGEST_ATOMIC_BW_BYTES|FILE_OF_CALLS [quick]\n", argv[0]);
        exit(2);
    }
    Meeting meeting{argv[1]};
    int gpus;
    CUDA(cudaGetDeviceCount(&gpus));
    CUDA(cudaSetDevice(meeting.pe % gpus));
    if (meeting.pe != 0 && !freopen("/dev/null", "w", stdout)) exit(1);
    return meeting;
}
