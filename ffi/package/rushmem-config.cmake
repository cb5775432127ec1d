# Defines the libraries rushmem::rushmem and rushmem::static, and the program rushmem::oshrun. A tree
# with GPUs also has rushmem::cuda and rushmem::hip, for NVSHMEM's and rocSHMEM's interfaces.

if(NOT TARGET rushmem::rushmem)
  get_filename_component(_rushmem_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  separate_arguments(_rushmem_system UNIX_COMMAND "@SYSTEM_LIBRARIES@")

  add_library(rushmem::rushmem SHARED IMPORTED)
  set_target_properties(rushmem::rushmem PROPERTIES
    IMPORTED_LOCATION "${_rushmem_prefix}/lib/@SONAME@"
    IMPORTED_SONAME "@SONAME@"
    INTERFACE_INCLUDE_DIRECTORIES "${_rushmem_prefix}/include")

  add_library(rushmem::static STATIC IMPORTED)
  set_target_properties(rushmem::static PROPERTIES
    IMPORTED_LOCATION "${_rushmem_prefix}/lib/librushmem.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_rushmem_prefix}/include"
    INTERFACE_LINK_LIBRARIES "${_rushmem_system}")

  include("${CMAKE_CURRENT_LIST_DIR}/rushmem-gpu.cmake" OPTIONAL)

  add_executable(rushmem::oshrun IMPORTED)
  set_target_properties(rushmem::oshrun PROPERTIES
    IMPORTED_LOCATION "${_rushmem_prefix}/bin/oshrun")

  unset(_rushmem_prefix)
  unset(_rushmem_system)
endif()
