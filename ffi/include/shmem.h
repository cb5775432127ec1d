/* OpenSHMEM 1.6, as rushmem provides it. */

#ifndef RUSHMEM_SHMEM_H
#define RUSHMEM_SHMEM_H

#include <stddef.h>
#include <stdint.h>

/* C89 and C++ lack `long long` or `_Complex`. */
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wlong-long"
#define RUSHMEM_EXTENSION __extension__
#define RUSHMEM_NORETURN __attribute__((__noreturn__))
#else
#define RUSHMEM_EXTENSION
#define RUSHMEM_NORETURN
#endif

/* A jump through the procedure linkage table is a good part of a small put's time. */
#ifdef __has_attribute
#if __has_attribute(__noplt__)
#define RUSHMEM_API RUSHMEM_EXTENSION __attribute__((__noplt__))
#endif
#endif
#ifndef RUSHMEM_API
#define RUSHMEM_API RUSHMEM_EXTENSION
#endif

#ifdef __cplusplus
#define RUSHMEM_HANDLE(type, value) (reinterpret_cast<type>(value))
#else
#define RUSHMEM_HANDLE(type, value) ((type)value)
#endif

@CONSTANTS@

typedef struct rushmem_ctx *shmem_ctx_t;
typedef struct rushmem_team *shmem_team_t;

typedef struct {
    int num_contexts;
} shmem_team_config_t;

typedef struct {
    size_t total_ops;
} shmem_ctx_session_config_t;

#ifdef __cplusplus
extern "C" {
#endif

@ROUTINES@

#ifdef __cplusplus
}

#define RUSHMEM_OVERLOAD RUSHMEM_EXTENSION inline

extern "C++" {
RUSHMEM_OVERLOAD int shmem_sync(shmem_team_t team) { return shmem_team_sync(team); }
@OVERLOADS@
}

#elif defined __STDC_VERSION__ && __STDC_VERSION__ >= 201112L

#define RUSHMEM_ARGUMENT_0(first, ...) (first)
#define RUSHMEM_ARGUMENT_1(first, second, ...) (second)

/* Chosen for a type that a generic routine lacks, so that the call does not compile. */
void rushmem_unsupported_type(void);

#define shmem_sync(...) _Generic(RUSHMEM_ARGUMENT_0(__VA_ARGS__, 0), \
  shmem_team_t: shmem_team_sync, \
  default: shmem_sync)(__VA_ARGS__)
@GENERICS@

#endif

#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif

#endif
