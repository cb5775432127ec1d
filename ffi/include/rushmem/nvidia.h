/* The core, as a part of each module that nvcc compiles. Not a public interface. */

#pragma GCC system_header

#pragma nv_diagnostic push
/* Generated code leaves variables and labels unused, and inline variables are from C++17. */
#pragma nv_diag_suppress 177, 549, 550, 111, 128, 186, 2908, 3356

/* It has this name in every module, however many files that is linked from. */
#ifdef __CUDACC_RDC__
__attribute__((visibility("hidden"))) inline
#else
static
#endif
__constant__ rushmem_words<@ENVIRONMENT_WORDS@> rushmem_environment;

/* The library finds the module by it. */
static __global__ void rushmem_anchor() {}

static void *rushmem_find_anchor() {
    cudaFunction_t anchor;
    if (cudaGetFuncBySymbol(&anchor, (const void *)rushmem_anchor) == cudaSuccess) return anchor;
    /* The file has no code for this GPU, which is no error until one of its kernels is launched. */
    cudaGetLastError();
    return 0;
}

#define RUSHMEM_FINDER RUSHMEM_FINDS_KERNEL, (void *)rushmem_find_anchor

#define RUSHMEM_CALL(name) rushmem_device_##name<Lazy_>
#define RUSHMEM_REDUCE(name, op, team, dest, source, count, size) \
    rushmem_device_##name<Lazy_, rushmem_device_##op<Lazy_> >( \
        (size > 1) + (size > 2) + (size > 4), team, dest, source, count, size)

#ifdef __CUDA_ARCH__

/* The most that copies and collectives use, which suits a block of any size. */
#ifndef RUSHMEM_REGISTERS
#define RUSHMEM_REGISTERS 64
#endif

/* Without a limit a relocatable function takes all registers there are, and its callers with it.
 * A static one loses its limit when the compiler drops a parameter. */
#if defined __CUDACC_RDC__ && defined __local_maxnreg__
#define RUSHMEM_LINKAGE
#define RUSHMEM_APART(registers) __noinline__ __local_maxnreg__(registers)
#else
#define RUSHMEM_LINKAGE static
#define RUSHMEM_APART(registers) __noinline__
#endif

/* For earlier cards an inlined copy can take a kernel past 64 registers. */
#if __CUDA_ARCH__ >= 900
#define RUSHMEM_INLINE_FROM_HOPPER __forceinline__
#else
#define RUSHMEM_INLINE_FROM_HOPPER RUSHMEM_APART(RUSHMEM_REGISTERS)
#endif

#define RUSHMEM_READ(bits, offset) *(const uint##bits##_t *)((const char *)&rushmem_environment + offset)

typedef rushmem_words<2> (*rushmem_combiner)(rushmem_words<2>, rushmem_words<2>);

RUSHMEM_LINKAGE __forceinline__ __device__ void *rushmem_workgroup_memory() {
    __shared__ uint64_t word;
    return &word;
}

@CUDA_FUNCTIONS@

#endif

#pragma nv_diagnostic pop
