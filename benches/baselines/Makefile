# Builds the baselines into $(OUT), and with `tests` the programs of ffi/tests/gpu. NVSHMEM is a
# directory with include/ and lib/, and RUSHMEM an installed tree. With ROCM, as the checks lay it
# out, the programs on rocSHMEM's interface are also built for AMD.
NVCC ?= nvcc
ARCH ?= sm_90
OUT ?= ../../target/baselines
NVSHMEM ?= $(shell python3 -c 'import nvidia.nvshmem as n; print(n.__path__[0])')
RUSHMEM ?= $(OUT)/rushmem
C_FLAGS = -O2 -Wall -Wextra -Werror
FLAGS = -O3 -std=c++17 -arch=$(ARCH) -Xlinker --strip-all

# Both libraries get the same command, but for the directory.
with_nvshmem = -rdc=true "-I$1/include" "-L$1/lib" -lnvshmem_device -Xlinker -l:libnvshmem_host.so.3
RUSHMEM_PATH = -Xlinker "-rpath=$(abspath $(RUSHMEM))/lib"
package = $(shell PKG_CONFIG_PATH="$(abspath $(RUSHMEM))/lib/pkgconfig" pkg-config --cflags --libs $1)
WITH_RUSHMEM = $(call package,rushmem-cuda)
HIPCC = clang++-22 -x hip -O3 -std=c++17 -Wall -Werror --offload-arch=gfx942 -nogpuinc \
	-isystem "$(ROCM)/hip-7" -include __clang_hip_runtime_wrapper.h -D__HIP_PLATFORM_AMD__ \
	"--rocm-device-lib-path=$(ROCM)/device/lib/amdgcn/bitcode"
WITH_HIP = "-L$(ROCM)/runtime/lib" "-Wl,-rpath,$(ROCM)/runtime/lib" -lamdhip64
HEADERS = harness.cuh atomics.cuh on_hip.h
RUSHMEM_HEADERS = $(RUSHMEM)/include/nvshmem.h

all: $(addprefix $(OUT)/, operations-nvshmem reference-nvshmem operations-cxx reference-cxx operations-raw \
	reference-rocshmem reference-raw openshmem-openmpi openshmem-rushmem $(if $(ROCM),reference-amd))

$(shell mkdir -p $(OUT))

$(OUT)/openshmem-openmpi: openshmem.c operations.h
	/usr/bin/oshcc $(C_FLAGS) $< -o $@

$(OUT)/openshmem-rushmem: openshmem.c operations.h $(RUSHMEM)/include/shmem.h
	$(RUSHMEM)/bin/oshcc $(C_FLAGS) $< -o $@

$(OUT)/operations-raw: operations.h calls_raw.cuh
$(OUT)/operations-nvshmem $(OUT)/operations-cxx: operations.h calls_nvshmem.cuh

$(OUT)/%-raw: %.cu with_raw.cuh $(HEADERS)
	$(NVCC) $(FLAGS) -DOPERATIONS='"with_raw.cuh"' -DLIMITS $< -o $@

$(OUT)/%-nvshmem: %.cu with_nvshmem.cuh $(HEADERS)
	$(NVCC) $(FLAGS) -DOPERATIONS='"with_nvshmem.cuh"' $< -o $@ $(call with_nvshmem,$(NVSHMEM))

$(OUT)/%-cxx: %.cu with_nvshmem.cuh $(HEADERS) $(RUSHMEM_HEADERS)
	$(NVCC) $(FLAGS) -DOPERATIONS='"with_nvshmem.cuh"' $< -o $@ $(call with_nvshmem,$(RUSHMEM)/nvshmem) $(RUSHMEM_PATH)

$(OUT)/%-rocshmem: %.cu with_rocshmem.cuh $(HEADERS) $(RUSHMEM_HEADERS)
	$(NVCC) $(FLAGS) -DOPERATIONS='"with_rocshmem.cuh"' -rdc=true $< -o $@ $(WITH_RUSHMEM)

$(OUT)/%-amd: %.cu with_rocshmem.cuh $(HEADERS) $(RUSHMEM_HEADERS)
	$(HIPCC) -DOPERATIONS='"with_rocshmem.cuh"' $< -o $@ $(call package,rushmem-hip) $(WITH_HIP)

APPLICATIONS = $(OUT)/applications-nvshmem $(OUT)/applications-cxx
all: $(APPLICATIONS)
$(APPLICATIONS): $(wildcard applications/*.cuh)

include ../../ffi/tests/gpu/programs.mk
