// The atomics of the reference kernels, but for doubles, from a library's ATOMIC(type, name, ...).
#pragma once

#define EVERY_TYPE(T, type)                                               \
    OP T op_fetch(T *cell) { return ATOMIC(type, fetch, cell); }          \
    OP void op_set(T *cell, T value) { ATOMIC(type, set, cell, value); }  \
    OP T op_swap(T *cell, T value) { return ATOMIC(type, swap, cell, value); }
EVERY_TYPE(float, float)
EVERY_TYPE(int32_t, int32)
EVERY_TYPE(int64_t, int64)
EVERY_TYPE(uint32_t, uint32)
EVERY_TYPE(uint64_t, uint64)

#define READ_MODIFY_WRITE(name)                                                              \
    OP void op_##name(uint64_t *cell, uint64_t value) { ATOMIC(uint64, name, cell, value); } \
    OP void op_fetch_##name(uint64_t *cell, uint64_t value) { ATOMIC(uint64, fetch_##name, cell, value); }
READ_MODIFY_WRITE(add)
READ_MODIFY_WRITE(and)
READ_MODIFY_WRITE(or)
READ_MODIFY_WRITE(xor)

OP void op_inc(uint64_t *cell) { ATOMIC(uint64, inc, cell); }
OP void op_fetch_inc(uint64_t *cell) { ATOMIC(uint64, fetch_inc, cell); }
OP void op_compare_swap(uint64_t *cell, uint64_t expected, uint64_t value) {
    ATOMIC(uint64, compare_swap, cell, expected, value);
}
