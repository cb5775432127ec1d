# The programs that `run` needs, for benches/baselines/Makefile.
TESTS = ../../ffi/tests/gpu
STRICT = $(FLAGS) -Werror all-warnings -Xcompiler -Wall,-Werror
WITH_MPI = $(addprefix -I,$(shell mpicc.openmpi --showme:incdirs)) -DOMPI_SKIP_MPICXX -lmpi

tests: $(addprefix $(OUT)/test-, kernels rocshmem modules with_mpi host $(if $(ROCM),amd)) $(OUT)/registers.txt

$(OUT)/test-kernels: EXTRA = -rdc=true
$(OUT)/test-with_mpi: EXTRA = $(WITH_MPI)
$(OUT)/test-modules: EXTRA = -L$(OUT) -ladd1 -Xlinker '-rpath=$$ORIGIN'
$(OUT)/test-modules: $(OUT)/libadd1.so $(OUT)/libadd10.so $(OUT)/add100.cubin

$(OUT)/test-%: $(TESTS)/%.cu $(TESTS)/check.h $(RUSHMEM_HEADERS)
	$(NVCC) $(STRICT) $< -o $@ $(EXTRA) $(WITH_RUSHMEM)

$(OUT)/test-amd: $(TESTS)/rocshmem.cu $(TESTS)/check.h $(RUSHMEM_HEADERS)
	$(HIPCC) -fgpu-rdc --hip-link $< -o $@ "-I$(RUSHMEM)/rocshmem/include" "-L$(RUSHMEM)/rocshmem/lib" -lrocshmem $(WITH_HIP)

$(OUT)/test-host: $(TESTS)/host.cpp $(TESTS)/check.h $(RUSHMEM_HEADERS)
	$(CXX) -Wall -Werror -pthread $< -o $@ $(WITH_RUSHMEM)

# One is linked as NVSHMEM needs it, and one without relocatable device code.
$(OUT)/libadd%.so: $(TESTS)/adder.cu $(RUSHMEM_HEADERS)
	$(NVCC) $(STRICT) -DAMOUNT=$* -shared -Xcompiler -fPIC $< -o $@ $(if $(filter 10,$*),-rdc=true) $(WITH_RUSHMEM)

$(OUT)/add100.cubin: $(TESTS)/adder.cu $(RUSHMEM_HEADERS)
	$(NVCC) $(STRICT) -DAMOUNT=100 -cubin "-I$(RUSHMEM)/include" $< -o $@

$(OUT)/registers.txt: $(TESTS)/registers.cu $(RUSHMEM_HEADERS)
	$(NVCC) $(STRICT) -gencode arch=compute_80,code=sm_80 -rdc=true -c -Xptxas -v "-I$(RUSHMEM)/include" $< -o /dev/null 2>$@.new
	awk '/entry function/ { name = $$7 } $$4 == "Used" { n++; if ($$5 > 64) { print name, $$0; bad = 1 } } END { exit bad || n < 8 }' $@.new
	mv $@.new $@
