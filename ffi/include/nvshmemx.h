/* NVSHMEM's extensions, which nvshmem.h declares too. */

#include "nvshmem.h"
