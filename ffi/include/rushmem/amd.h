/* The core's functions, which clang links from bitcode, and what those need of the program. Not a
 * public interface. */

#pragma GCC system_header

static __constant__ rushmem_words<@ENVIRONMENT_WORDS@> rushmem_environment;

static void *rushmem_find_environment() {
    void *address;
    if (hipGetSymbolAddress(&address, HIP_SYMBOL(rushmem_environment)) == hipSuccess) return address;
    /* The file has no code for this GPU, which is no error until one of its kernels is launched. */
    (void)hipGetLastError();
    return 0;
}

#define RUSHMEM_FINDER RUSHMEM_FINDS_VARIABLE, (void *)rushmem_find_environment

#define RUSHMEM_CALL(name) rushmem_device_##name
#define RUSHMEM_REDUCE(name, op, ...) rushmem_device_##name(rushmem_device_##op(), __VA_ARGS__)

extern "C" {

__attribute__((weak)) __device__ uint64_t rushmem_environment_word(size_t index) {
    return rushmem_environment.word[index];
}

__attribute__((weak)) __device__ void *rushmem_workgroup_memory() {
    __shared__ uint64_t word;
    return &word;
}

__attribute__((weak)) __device__ void rushmem_sync_workgroup() { __syncthreads(); }

__attribute__((weak)) __device__ void rushmem_sync_wave() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

@AMD_PROTOTYPES@

}
