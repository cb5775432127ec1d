cmake_minimum_required(VERSION 3.16)
project(user C)
find_package(rushmem 0.1 REQUIRED)

add_executable(shared endings.c)
target_link_libraries(shared rushmem::rushmem)

add_executable(static endings.c)
target_link_libraries(static rushmem::static)
