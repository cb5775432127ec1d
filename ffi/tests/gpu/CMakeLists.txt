cmake_minimum_required(VERSION 3.18)
project(gpu_tests C CXX)

find_package(rushmem REQUIRED)
find_package(NVSHMEM REQUIRED)

add_executable(from_shmem from_shmem.c)
target_link_libraries(from_shmem nvshmem::nvshmem_host nvshmem::nvshmem_device rushmem::rushmem)

add_executable(roc rocshmem_host.cpp)
target_link_libraries(roc rushmem::hip)
