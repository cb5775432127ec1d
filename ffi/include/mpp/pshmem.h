/* The deprecated place of this header. */

#include "../pshmem.h"
