# Builds the baselines into $(OUT). NVSHMEM is a directory with include/ and lib/.
NVCC ?= nvcc
ARCH ?= sm_90
OUT ?= ../../target/baselines
NVSHMEM ?= $(shell python3 -c 'import nvidia.nvshmem as n; print(n.__path__[0])')
FLAGS = -O3 -std=c++17 -arch=$(ARCH) -Xlinker --strip-all

all: $(OUT)/reference-raw $(OUT)/reference-nvshmem $(OUT)/operations-nvshmem $(OUT)/openshmem-openmpi

$(OUT)/openshmem-openmpi: openshmem.c
	mkdir -p $(OUT)
	oshcc -O2 -Wall -Wextra -Wno-missing-field-initializers -Werror $< -o $@

$(OUT)/%-raw: %.cu with_raw.cuh harness.cuh
	mkdir -p $(OUT)
	$(NVCC) $(FLAGS) -DOPERATIONS='"with_raw.cuh"' $< -o $@

$(OUT)/%-nvshmem: %.cu with_nvshmem.cuh harness.cuh
	mkdir -p $(OUT)
	$(NVCC) $(FLAGS) -DOPERATIONS='"with_nvshmem.cuh"' -rdc=true "-I$(NVSHMEM)/include" $< -o $@ \
		"-L$(NVSHMEM)/lib" -lnvshmem_device -Xlinker -l:libnvshmem_host.so.3
