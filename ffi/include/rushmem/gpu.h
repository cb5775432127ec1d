/* What nvshmem.h and rocshmem.hpp share: how a routine is defined for each compiler, and how a
 * file's kernels reach the job. Not a public interface. */

#ifndef RUSHMEM_GPU_H
#define RUSHMEM_GPU_H

#pragma GCC system_header

#include <string.h>

#include "host.h"

#if defined __HIP__ || defined __HIP_PLATFORM_AMD__
#include <hip/hip_runtime.h>
#define RUSHMEM_MAKER "hip"
typedef hipStream_t rushmem_stream_t;
#else
#if __has_include(<cuda_runtime.h>)
#include <cuda_runtime.h>
#endif
#define RUSHMEM_MAKER "cuda"
typedef struct CUstream_st *rushmem_stream_t;
#endif

#if defined CUDA_API_PER_THREAD_DEFAULT_STREAM && defined cudaStreamPerThread
#define RUSHMEM_ON(stream) ((stream) ? (stream) : cudaStreamPerThread)
#elif defined HIP_API_PER_THREAD_DEFAULT_STREAM
#define RUSHMEM_ON(stream) ((stream) ? (stream) : hipStreamPerThread)
#else
#define RUSHMEM_ON(stream) (stream)
#endif

/* The number of contexts in a team's configuration, if the mask picks it. */
#define RUSHMEM_CONTEXTS(config, mask) ((config) && ((mask) & 1) ? (config)->num_contexts : 0)

#define RUSHMEM_CODE(...) __VA_ARGS__

/* Each of these takes a prototype, and in parentheses its code in a kernel and on the host. */
#if !defined __CUDACC__ && !defined __HIP__

#define RUSHMEM_HOST(prototype, device, host) static inline prototype { RUSHMEM_CODE host }
#define RUSHMEM_ANYWHERE RUSHMEM_HOST
#define RUSHMEM_DEVICE(prototype, device, host)

#else

#if defined __CUDA_ARCH__ || defined __HIP_DEVICE_COMPILE__
#define RUSHMEM_EITHER(device, host) RUSHMEM_CODE device
#else
#define RUSHMEM_EITHER(device, host) RUSHMEM_CODE host
#endif

/* Templates, so that the compiler looks only into those that are called. */
#define RUSHMEM_LAZY template <class Lazy_ = void> static
#define RUSHMEM_HOST(prototype, device, host) RUSHMEM_LAZY inline prototype { RUSHMEM_CODE host }
#define RUSHMEM_ANYWHERE(prototype, device, host) \
    RUSHMEM_LAZY __host__ __device__ __forceinline__ prototype { RUSHMEM_EITHER(device, host) }
#define RUSHMEM_DEVICE(prototype, device, host) \
    RUSHMEM_LAZY __device__ __forceinline__ prototype { RUSHMEM_EITHER(device, (__builtin_unreachable();)) }

extern "C++" {

template <int N> struct rushmem_words {
    uint64_t word[N];
};

template <class T> static __device__ __forceinline__ uint64_t rushmem_to_bits(T value) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    return bits;
}

template <class T> static __device__ __forceinline__ T rushmem_from_bits(uint64_t bits) {
    T value;
    memcpy((void *)&value, &bits, sizeof value);
    return value;
}

#ifdef __HIP__
#include "amd.h"
#else
#include "nvidia.h"
#endif

/* Tells the library of this file's kernels for as long as they are loaded. */
namespace {
struct rushmem_registration {
    rushmem_registration() { rushmem_host_add_module("loading", RUSHMEM_FINDER); }
    ~rushmem_registration() { rushmem_host_remove_module("unloading", RUSHMEM_FINDER); }
} rushmem_registration_;
}

}

#endif

#endif
