/* The functions of librushmem_gpu, which nvshmem.h and rocshmem.hpp call. Not a public interface. */

#ifndef RUSHMEM_HOST_H
#define RUSHMEM_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { RUSHMEM_BY_LAUNCHER = 0, RUSHMEM_BY_MPI = 1, RUSHMEM_BY_SHMEM = 2, RUSHMEM_BY_ID = 4 };
enum { RUSHMEM_FINDS_KERNEL, RUSHMEM_FINDS_VARIABLE, RUSHMEM_MODULE, RUSHMEM_LIBRARY };
enum {
    RUSHMEM_FETCH, RUSHMEM_SWAP, RUSHMEM_COMPARE_SWAP, RUSHMEM_ADD,
    RUSHMEM_AND, RUSHMEM_OR, RUSHMEM_XOR, RUSHMEM_INC
};

/* In place of a stream: return when the work is done. */
#define RUSHMEM_NOW ((void *)-1)

typedef struct {
    char bytes[128];
} rushmem_id_t;

typedef struct {
    const char *device, *heap_size;
    int gpu;
} rushmem_interface_t;

typedef struct {
    unsigned method;
    int pe, pes;
    const void *subject;
} rushmem_how_t;

/* The first parameter is the name for error messages. */
#define RUSHMEM_ENTRY(result, name, ...) \
    __attribute__((visibility("default"))) result rushmem_host_##name(const char *, __VA_ARGS__);
#define RUSHMEM_BARE_ENTRY(result, name) \
    __attribute__((visibility("default"))) result rushmem_host_##name(const char *);

RUSHMEM_ENTRY(int, start, const rushmem_interface_t *, const rushmem_how_t *)
RUSHMEM_BARE_ENTRY(void, finalize)
RUSHMEM_BARE_ENTRY(int, status)
RUSHMEM_ENTRY(__attribute__((noreturn)) void, global_exit, int status)
RUSHMEM_ENTRY(int, get_uniqueid, rushmem_id_t *)
RUSHMEM_ENTRY(int, early_place, bool wants_count)
RUSHMEM_ENTRY(int, add_module, unsigned kind, void *handle)
RUSHMEM_ENTRY(int, remove_module, unsigned kind, void *handle)
RUSHMEM_ENTRY(int, resident_blocks, int on_each, int multiprocessors)
RUSHMEM_ENTRY(int, launch, int (*launch)(void *), void *argument)

RUSHMEM_ENTRY(void *, malloc, size_t bytes)
RUSHMEM_ENTRY(void *, calloc, size_t count, size_t size)
RUSHMEM_ENTRY(void *, align, size_t alignment, size_t bytes)
RUSHMEM_ENTRY(void, free, void *start)
RUSHMEM_ENTRY(void *, ptr, const void *address, int pe)
RUSHMEM_ENTRY(int, register, void *start, size_t bytes)
RUSHMEM_ENTRY(int, unregister, void *start)
RUSHMEM_BARE_ENTRY(void, unregister_all)

RUSHMEM_ENTRY(int, team_my_pe, int team)
RUSHMEM_ENTRY(int, team_n_pes, int team)
RUSHMEM_ENTRY(int, team_translate_pe, int from, int pe, int to)
RUSHMEM_ENTRY(int, pe_in_world, int team, int pe)
RUSHMEM_ENTRY(int, team_contexts, int team, int *count)
RUSHMEM_ENTRY(int, team_split_strided, int parent, int start, int stride, int size, int contexts, int *team)
RUSHMEM_ENTRY(int, team_split_2d, int parent, int columns, int x_contexts, int *x, int y_contexts, int *y)
RUSHMEM_ENTRY(void, team_destroy, int team)

#define RUSHMEM_BUFFERS void *dest, const void *source, size_t count, size_t size
#define RUSHMEM_WAIT(type) \
    RUSHMEM_ENTRY(void, wait_##type, const void *cells, size_t count, const int *status, int cmp, \
                  const void *common, const void *own, void *when)

RUSHMEM_ENTRY(void, transfer, bool is_put, void *dest, const void *source, ptrdiff_t dst, ptrdiff_t sst,
              size_t count, size_t size, int pe, void *when)
RUSHMEM_ENTRY(void, g, void *result, const void *source, size_t size, int pe, void *when)
RUSHMEM_ENTRY(void, put_signal, RUSHMEM_BUFFERS, uint64_t *cell, uint64_t value, int op, int pe, void *when)
RUSHMEM_ENTRY(void, atomic, unsigned op, const void *cell, size_t size, const void *value, const void *cond,
              void *result, int pe, void *when)
RUSHMEM_ENTRY(void, quiet, void *when)
RUSHMEM_WAIT(u16) RUSHMEM_WAIT(u32) RUSHMEM_WAIT(u64) RUSHMEM_WAIT(i16) RUSHMEM_WAIT(i32) RUSHMEM_WAIT(i64)

RUSHMEM_ENTRY(void, barrier, int team, bool completes, void *when)
RUSHMEM_ENTRY(void, broadcast, int team, RUSHMEM_BUFFERS, int root, void *when)
RUSHMEM_ENTRY(void, fcollect, int team, RUSHMEM_BUFFERS, void *when)
RUSHMEM_ENTRY(void, alltoall, int team, RUSHMEM_BUFFERS, void *when)
RUSHMEM_ENTRY(void, reduce, uint32_t op, bool scatters, int team, RUSHMEM_BUFFERS, void *when)

#define RUSHMEM_NUMBER(name) __attribute__((visibility("default"))) uint32_t rushmem_host_##name(void);
@REDUCTION_NUMBERS@

#ifdef __cplusplus
}
#endif

#endif
