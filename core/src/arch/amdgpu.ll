; Rust can neither declare workgroup memory nor scope a fence on this target.
target triple = "amdgcn-amd-amdhsa"

@rushmem_lds = external addrspace(3) global [0 x i8], align 16

define hidden ptr @rushmem_workgroup_memory() alwaysinline nounwind {
  ret ptr addrspacecast (ptr addrspace(3) @rushmem_lds to ptr)
}

define hidden void @rushmem_sync_workgroup() alwaysinline convergent nounwind {
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  ret void
}

define hidden void @rushmem_sync_wave() alwaysinline convergent nounwind {
  fence syncscope("wavefront") release
  call void @llvm.amdgcn.wave.barrier()
  fence syncscope("wavefront") acquire
  ret void
}

declare void @llvm.amdgcn.s.barrier()
declare void @llvm.amdgcn.wave.barrier()
