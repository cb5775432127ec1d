/* The profiling interface: each routine under a second name, so that a tool can replace the first. */

#ifndef RUSHMEM_PSHMEM_H
#define RUSHMEM_PSHMEM_H

#include "shmem.h"

#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wlong-long"
#endif

#ifdef __cplusplus
extern "C" {
#endif

@PROFILED_ROUTINES@

#ifdef __cplusplus
}
#endif

#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif

#endif
