// Stands in for HIP and the HSA runtime, with host memory for a GPU's. It runs no kernel.
//
// It is compiled against AMD's headers, and ends the process if a call breaks a rule that the real
// libraries have. It reports on standard error, and the variables MOCK_* describe its machine.

#include <elf.h>
#include <hip/hip_runtime_api.h>
#include <hsa/hsa_ext_amd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#define REQUIRE(rule) ((rule) ? void() : (fprintf(stderr, "mock: broken: %s\n", #rule), abort()))

namespace {

std::string setting(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value ? value : otherwise;
}

const std::string chip = setting("MOCK_CHIP", "gfx942");
const int version = std::stoi(setting("MOCK_VERSION", "60342134"));
const int gpus = std::stoi(setting("MOCK_GPUS", "1"));
// With MOCK_BINDS, each PE sees another GPU as its first.
const int first_gpu = getenv("MOCK_BINDS") ? std::stoi(setting("RUSHMEM_PE", "0")) : 0;
const int peer_atomics = std::stoi(setting("MOCK_PEER_ATOMICS", "1"));
const int cooperates = std::stoi(setting("MOCK_COOPERATES", "1"));
// A digit for each global pool: its flags.
const std::string pools = setting("MOCK_POOLS", "482");

constexpr size_t GRANULE = 2 << 20;

struct Mapping {
    size_t bytes;
    bool is_accessible;
};

std::mutex turn;
std::map<const char *, Mapping> mappings;
thread_local int current = -1;

// The CPU is agent 0, and the GPUs follow in the reverse of HIP's order.
uint64_t agent_of(int gpu) { return gpus - gpu; }

void check_range(const void *address, size_t bytes) {
    std::lock_guard lock(turn);
    REQUIRE(current >= 0);
    auto start = static_cast<const char *>(address);
    for (auto &[base, mapping] : mappings) {
        if (start >= base && start < base + mapping.bytes) {
            REQUIRE(mapping.is_accessible && start + bytes <= base + mapping.bytes);
        }
    }
}

template <class T> hipError_t give(T *result, T value) {
    *result = value;
    return hipSuccess;
}

template <class T> hsa_status_t answer(void *result, T value) {
    memcpy(result, &value, sizeof value);
    return HSA_STATUS_SUCCESS;
}

}  // namespace

struct ihipModule_t {
    const Elf64_Ehdr *image;
    uint64_t record;

    // Like HIP, it goes back to the caller's bytes.
    bool names(const std::string &symbol) const {
        std::string_view bytes(reinterpret_cast<const char *>(image), image->e_shoff);
        return bytes.find(symbol + '\0') != bytes.npos;
    }
};

struct ihipModuleSymbol_t {
    ihipModule_t *module;
    std::string name;
};

struct ihipMemGenericAllocationHandle {
    int fd;
};

hipError_t hipRuntimeGetVersion(int *result) { return give(result, version); }
const char *hipGetErrorString(hipError_t) { return "the mock refuses"; }
hipError_t hipInit(unsigned) { return hipSuccess; }
hipError_t hipGetDeviceCount(int *count) { return give(count, gpus); }
hipError_t hipSetDevice(int gpu) { return give(&current, gpu); }
hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t) { return give(bytes, size_t{1} << 30); }

hipError_t hipDeviceGetName(char *name, int room, hipDevice_t) {
    snprintf(name, room, "Mock");
    return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char *address, int room, int gpu) {
    snprintf(address, room, "0001:c5:1a.%x", first_gpu + gpu);
    return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int) {
    switch (attribute) {
    case hipDeviceAttributeCooperativeLaunch: return give(value, cooperates);
    case hipDeviceAttributeMaxGridDimX: return give(value, INT32_MAX);
    case hipDeviceAttributeMaxThreadsPerBlock: return give(value, 1024);
    case hipDeviceAttributeMultiprocessorCount: return give(value, 64);
    case hipDeviceAttributeVirtualMemoryManagementSupported: return give(value, 1);
    case hipDeviceAttributeWallClockRate: return give(value, 100000);
    case hipDeviceAttributeWarpSize: return give(value, chip[3] == '9' ? 64 : 32);
    default: return hipErrorInvalidValue;
    }
}

hipError_t hipDeviceGetP2PAttribute(int *value, hipDeviceP2PAttr attribute, int gpu, int peer) {
    REQUIRE(gpu != peer && peer < gpus);
    return give(value, attribute == hipDevP2PAttrNativeAtomicSupported ? peer_atomics : 1);
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
    REQUIRE(current >= 0 && reinterpret_cast<uintptr_t>(image) % alignof(Elf64_Ehdr) == 0);
    *module = new ihipModule_t{static_cast<const Elf64_Ehdr *>(image), 0};
    auto text = std::string_view(static_cast<const char *>(image), (*module)->image->e_shoff);
    REQUIRE(text.find("amdgcn-amd-amdhsa--" + chip) != text.npos);
    fprintf(stderr, "mock: loaded code for %s\n", chip.c_str());
    return hipSuccess;
}

hipError_t hipModuleUnload(hipModule_t module) {
    delete module;
    return hipSuccess;
}

hipError_t hipModuleGetGlobal(hipDeviceptr_t *address, size_t *bytes, hipModule_t module,
                              const char *name) {
    *address = &module->record;
    return module->names(name) ? give(bytes, sizeof module->record) : hipErrorNotFound;
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
    static thread_local ihipModuleSymbol_t last;
    last = {module, name};
    return module->names(last.name + ".kd") ? give(function, &last) : hipErrorNotFound;
}

hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int *count, hipFunction_t,
                                                              int threads, size_t) {
    return give(count, 1024 / threads);
}

static hipError_t launch(const char *how, hipFunction_t kernel, dim3 grid, dim3 group,
                         unsigned memory, void **words) {
    REQUIRE(current >= 0 && kernel->module->record != 0 && memory >= 64);
    REQUIRE(grid.y * grid.z * group.y * group.z == 1 && group.x <= 1024);
    // The second word is the PE's number and the number of PEs.
    auto job = static_cast<const uint32_t *>(words[1]);
    fprintf(stderr, "mock: PE %u of %u on GPU %d: %s launch of %s\n", job[0], job[1], current, how,
            kernel->name.c_str());
    return hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t kernel, unsigned gx, unsigned gy, unsigned gz,
                                 unsigned x, unsigned y, unsigned z, unsigned memory, hipStream_t,
                                 void **words, void **extra) {
    REQUIRE(!extra);
    return launch("plain", kernel, {gx, gy, gz}, {x, y, z}, memory, words);
}

hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t kernel, unsigned gx, unsigned gy,
                                            unsigned gz, unsigned x, unsigned y, unsigned z,
                                            unsigned memory, hipStream_t, void **words) {
    REQUIRE(cooperates && gx <= 64 * (1024 / x));
    return launch("cooperative", kernel, {gx, gy, gz}, {x, y, z}, memory, words);
}

hipError_t hipStreamCreateWithPriority(hipStream_t *stream, unsigned flags, int) {
    REQUIRE(current >= 0 && flags == hipStreamNonBlocking);
    return give(stream, static_cast<hipStream_t>(malloc(1)));
}

hipError_t hipStreamDestroy(hipStream_t stream) {
    free(stream);
    return hipSuccess;
}

hipError_t hipStreamQuery(hipStream_t) { return hipSuccess; }
hipError_t hipStreamSynchronize(hipStream_t) { return hipSuccess; }

hipError_t hipMemAddressReserve(void **start, size_t bytes, size_t, void *, unsigned long long) {
    REQUIRE(bytes % GRANULE == 0);
    return give(start, mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

hipError_t hipMemAddressFree(void *start, size_t bytes) {
    REQUIRE(munmap(start, bytes) == 0);
    return hipSuccess;
}

hipError_t hipMemImportFromShareableHandle(hipMemGenericAllocationHandle_t *memory, void *handle,
                                           hipMemAllocationHandleType type) {
    bool is_value = reinterpret_cast<uintptr_t>(handle) <= INT32_MAX;
    REQUIRE(type == hipMemHandleTypePosixFileDescriptor && is_value == (version >= 70100000));
    int fd = is_value ? reinterpret_cast<intptr_t>(handle) : *static_cast<int *>(handle);
    return give(memory, new ihipMemGenericAllocationHandle{dup(fd)});
}

hipError_t hipMemRelease(hipMemGenericAllocationHandle_t memory) {
    close(memory->fd);
    delete memory;
    return hipSuccess;
}

hipError_t hipMemMap(void *start, size_t bytes, size_t offset,
                     hipMemGenericAllocationHandle_t memory, unsigned long long) {
    std::lock_guard lock(turn);
    struct stat file;
    REQUIRE(fstat(memory->fd, &file) == 0 && size_t(file.st_size) == bytes && offset == 0);
    REQUIRE(mmap(start, bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, memory->fd, 0) == start);
    REQUIRE(mappings.emplace(static_cast<char *>(start), Mapping{bytes, false}).second);
    fprintf(stderr, "mock: mapped allocation %lu\n", file.st_ino);
    return hipSuccess;
}

hipError_t hipMemUnmap(void *start, size_t bytes) {
    std::lock_guard lock(turn);
    auto mapping = mappings.extract(static_cast<char *>(start));
    REQUIRE(mapping && mapping.mapped().bytes == bytes);
    REQUIRE(mmap(start, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start);
    return hipSuccess;
}

hipError_t hipHostMalloc(void **start, size_t bytes, unsigned flags) {
    REQUIRE(current >= 0 && flags & hipHostMallocCoherent);
    REQUIRE(posix_memalign(start, 4096, bytes) == 0);
    memset(*start, 0xa5, bytes);
    return hipSuccess;
}

hipError_t hipHostFree(void *start) {
    free(start);
    return hipSuccess;
}

hipError_t hipMemcpyAsync(void *to, const void *from, size_t bytes, hipMemcpyKind kind,
                          hipStream_t) {
    REQUIRE(kind == hipMemcpyDefault);
    check_range(to, bytes);
    check_range(from, bytes);
    memcpy(to, from, bytes);
    return hipSuccess;
}

hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t bytes, hipStream_t) {
    check_range(to, bytes);
    memset(to, value, bytes);
    return hipSuccess;
}

hsa_status_t hsa_status_string(hsa_status_t, const char **text) {
    return answer(text, "the mock is out of memory");
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *data) {
    for (int agent = 0; agent <= gpus; agent++) {
        REQUIRE(visit({uint64_t(agent)}, data) == HSA_STATUS_SUCCESS);
    }
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *value) {
    if (attribute == HSA_AGENT_INFO_DEVICE) {
        return answer(value, agent.handle ? HSA_DEVICE_TYPE_GPU : HSA_DEVICE_TYPE_CPU);
    }
    REQUIRE(agent.handle != 0);
    switch (int(attribute)) {
    case HSA_AMD_AGENT_INFO_DOMAIN: return answer<uint32_t>(value, 1);
    case HSA_AMD_AGENT_INFO_BDFID: return answer<uint32_t>(value, 0xc5d0 + gpus - agent.handle);
    case HSA_AGENT_INFO_NAME:
        memset(value, 0, 64);
        chip.copy(static_cast<char *>(value), 63);
        return HSA_STATUS_SUCCESS;
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
}

// A pool's handle is its agent and its flags. The first, with none, is workgroup memory.
hsa_status_t hsa_amd_agent_iterate_memory_pools(
    hsa_agent_t agent, hsa_status_t (*visit)(hsa_amd_memory_pool_t, void *), void *data) {
    for (char flags : '0' + pools) {
        REQUIRE(visit({agent.handle * 10 + flags - '0'}, data) == HSA_STATUS_SUCCESS);
    }
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t pool,
                                          hsa_amd_memory_pool_info_t attribute, void *value) {
    uint32_t flags = pool.handle % 10;
    if (attribute == HSA_AMD_MEMORY_POOL_INFO_SEGMENT) {
        return answer(value, flags ? HSA_AMD_SEGMENT_GLOBAL : HSA_AMD_SEGMENT_GROUP);
    }
    REQUIRE(flags != 0);
    switch (attribute) {
    case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS: return answer(value, flags);
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE: return answer(value, GRANULE);
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
}

hsa_status_t hsa_amd_vmem_handle_create(hsa_amd_memory_pool_t pool, size_t bytes,
                                        hsa_amd_memory_type_t, uint64_t,
                                        hsa_amd_vmem_alloc_handle_t *memory) {
    REQUIRE(pool.handle / 10 == agent_of(current) && bytes % GRANULE == 0);
    if (bytes > 256 << 20) {
        return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    }
    memory->handle = memfd_create("mock", MFD_CLOEXEC);
    REQUIRE(ftruncate(memory->handle, bytes) == 0);
    fprintf(stderr, "mock: allocated from the pool with flags %lu\n", pool.handle % 10);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_handle_release(hsa_amd_vmem_alloc_handle_t memory) {
    REQUIRE(close(memory.handle) == 0);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_export_shareable_handle(int *fd, hsa_amd_vmem_alloc_handle_t memory,
                                                  uint64_t) {
    return answer(fd, dup(memory.handle));
}

hsa_status_t hsa_amd_vmem_set_access(void *start, size_t bytes,
                                     const hsa_amd_memory_access_desc_t *access, size_t count) {
    std::lock_guard lock(turn);
    Mapping &mapping = mappings.at(static_cast<char *>(start));
    REQUIRE(mapping.bytes == bytes && count == 1);
    REQUIRE(access->agent_handle.handle == agent_of(current));
    REQUIRE(access->permissions == HSA_ACCESS_PERMISSION_RW);
    mapping.is_accessible = mprotect(start, bytes, PROT_READ | PROT_WRITE) == 0;
    return HSA_STATUS_SUCCESS;
}
