# NVSHMEM's targets, for projects that ask for find_package(NVSHMEM).

include("${CMAKE_CURRENT_LIST_DIR}/../../../../lib/cmake/rushmem/rushmem-config.cmake")
foreach(_rushmem_name nvshmem nvshmem_host nvshmem_device)
  if(NOT TARGET nvshmem::${_rushmem_name})
    add_library(nvshmem::${_rushmem_name} INTERFACE IMPORTED)
    set_target_properties(nvshmem::${_rushmem_name} PROPERTIES INTERFACE_LINK_LIBRARIES rushmem::cuda)
  endif()
endforeach()
