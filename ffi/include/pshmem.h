/* The profiling interface: each routine under a second name, so that a tool can replace the first. */

#ifndef RUSHMEM_PSHMEM_H
#define RUSHMEM_PSHMEM_H

#include "shmem.h"

#ifdef __cplusplus
extern "C" {
#endif

@PROFILED_ROUTINES@

#ifdef __cplusplus
}
#endif

#endif
