/* The deprecated place of this header. */

#include "../shmemx.h"
