// What the tests of nvshmem.h and rocshmem.hpp share. Each prints "passed" on every PE, or fails.
#pragma once

#include <stdio.h>
#include <stdlib.h>

#if defined __CUDA_ARCH__
#define FAIL() __trap()
#elif defined __HIP__
#define FAIL() __builtin_trap()
#else
#define FAIL() exit(1)
#endif

#define CHECK(condition)                                           \
    do {                                                           \
        if (!(condition)) {                                        \
            printf("%s:%d: %s\n", __FILE__, __LINE__, #condition); \
            FAIL();                                                \
        }                                                          \
    } while (0)

#define FINISH_KERNELS() CHECK(cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess)
