// Kernels from a shared library that is linked, from one that is opened after the start, and from a
// cubin. Its arguments are the paths of the last two.
#include <cuda.h>
#include <dlfcn.h>
#include <nvshmem.h>
#include <nvshmemx.h>

#include "check.h"

extern "C" void launch_1(int *cell);

// So that it links where there is no driver.
#define DRIVER(name) reinterpret_cast<decltype(&name)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

int main(int argc, char **argv) {
    CHECK(argc == 3);
    nvshmem_init();
    nvshmem_malloc(1);
    void *opened = dlopen(argv[1], RTLD_NOW);
    CUmodule module;
    CUlibrary library;
    CUfunction from_module;
    CUkernel from_library;
    CHECK(opened && !DRIVER(cuModuleLoad)(&module, argv[2]) && !nvshmemx_cumodule_init(module));
    CHECK(!DRIVER(cuLibraryLoadFromFile)(&library, argv[2], nullptr, nullptr, 0, nullptr, nullptr, 0));
    CHECK(!nvshmemx_culibrary_init(library) && !DRIVER(cuLibraryGetKernel)(&from_library, library, "add_100"));
    CHECK(!DRIVER(cuModuleGetFunction)(&from_module, module, "add_100"));

    // Every module must hear that the heap has grown.
    constexpr size_t COUNT = 16 << 20;
    int *cell = static_cast<int *>(nvshmem_calloc(COUNT, sizeof(int))) + COUNT - 1;
    void *arguments[] = {&cell};
    launch_1(cell);
    reinterpret_cast<decltype(&launch_1)>(dlsym(opened, "launch_10"))(cell);
    for (CUfunction kernel : {from_module, reinterpret_cast<CUfunction>(from_library)})
        CHECK(!DRIVER(cuLaunchKernel)(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
    FINISH_KERNELS();
    nvshmem_barrier_all();
    CHECK(nvshmem_int_g(cell, nvshmem_my_pe()) == 211);

    // Those that are gone must not.
    CHECK(!nvshmemx_cumodule_finalize(module) && !DRIVER(cuModuleUnload)(module) && !dlclose(opened));
    CHECK(nvshmem_malloc(COUNT * 16));
    nvshmem_finalize();
    puts("passed");
}
