# The part of rushmem-config.cmake that only a tree with GPUs has.

foreach(_rushmem_name cuda hip)
  add_library(rushmem::${_rushmem_name} SHARED IMPORTED)
  set_target_properties(rushmem::${_rushmem_name} PROPERTIES
    IMPORTED_LOCATION "${_rushmem_prefix}/lib/@GPU_SONAME@"
    IMPORTED_SONAME "@GPU_SONAME@"
    INTERFACE_INCLUDE_DIRECTORIES "${_rushmem_prefix}/include")
endforeach()

set_target_properties(rushmem::hip PROPERTIES
  INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:HIP>:-fgpu-rdc>"
  INTERFACE_LINK_OPTIONS "$<$<LINK_LANGUAGE:HIP>:-fgpu-rdc>"
  INTERFACE_LINK_LIBRARIES "${_rushmem_prefix}/lib/librushmem_hip.a")
