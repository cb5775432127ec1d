/* The standard requires this header even of a library without extensions. */

#include "shmem.h"
