// NVSHMEM's routines for the host, plain and on a stream. It touches the heap only through them, so
// it also runs on the simulator. An argument names a misuse to commit instead.
#include <nvshmem.h>
#include <nvshmemx.h>

#include <cstring>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "check.h"

namespace {

constexpr nvshmem_team_t WORLD = NVSHMEM_TEAM_WORLD;
int me, pes, next, previous;

template <class T> T *filled(std::vector<T> values) {
    T *block = static_cast<T *>(nvshmem_malloc(values.size() * sizeof(T)));
    nvshmem_putmem(block, values.data(), values.size() * sizeof(T), me);
    nvshmem_barrier_all();
    return block;
}

template <class T> std::vector<T> own(const T *block, size_t count) {
    std::vector<T> values(count);
    nvshmemx_quiet_on_stream(nullptr);
    // It waits for the stream, which a plain get would not.
    nvshmemx_getmem_on_stream(values.data(), block, count * sizeof(T), me, nullptr);
    return values;
}

using Ints = std::vector<int>;

void transfers() {
    int *source = filled(Ints{me, me + 10, me + 20, me + 30}), *dest = filled(Ints(8, -1));
    nvshmem_int_put(dest, source, 2, next);
    nvshmemx_int_iput_on_stream(dest + 2, source, 2, 3, 2, next, nullptr);
    nvshmem_int_get_nbi(dest + 5, source + 2, 1, next);
    nvshmemx_int_p_on_stream(dest + 6, 77, next, nullptr);
    nvshmemx_barrier_all_on_stream(nullptr);
    CHECK(own(dest, 8) == (Ints{previous, previous + 10, previous, -1, previous + 30, next + 20, 77, -1}));
    Ints picked(3, -1);
    nvshmem_iget32(picked.data(), source, 2, 3, 2, next);
    CHECK(picked == (Ints{next, -1, next + 30}));
    CHECK(nvshmem_int_g(source + 1, next) == next + 10 && nvshmemx_int_g_on_stream(source, next, nullptr) == next);
    nvshmem_barrier_all();
    nvshmem_char_p(reinterpret_cast<char *>(dest), 1, next);
    nvshmem_short_p(reinterpret_cast<short *>(dest) + 1, 2, next);
    nvshmem_double_p(reinterpret_cast<double *>(dest) + 1, 0.5, next);
    nvshmem_put128(dest + 4, source, 1, next);
    nvshmem_barrier_all();
    CHECK(own(dest, 1)[0] == 0x20001 && own(reinterpret_cast<double *>(dest), 2)[1] == 0.5);
    CHECK(own(dest, 8)[7] == previous + 30);
    CHECK(nvshmem_ptr(dest, me) == dest && !nvshmem_ptr(&picked, me) && !nvshmem_ptr(dest, pes));
    CHECK(!nvshmemx_buffer_register(picked.data(), 12) && nvshmemx_buffer_register(picked.data(), 12));
    nvshmem_int_get(picked.data(), source, 3, next);
    CHECK(picked[2] == next + 20);
    CHECK(!nvshmemx_buffer_unregister(picked.data()) && nvshmemx_buffer_unregister(picked.data()));
    nvshmem_free(dest), nvshmem_free(source);
}

void atomics() {
    uint64_t *cell = filled<uint64_t>({0, 0});
    auto count = [&] {
        for (int i = 0; i < 10; i++) nvshmem_uint64_atomic_fetch_inc(cell + 1, 0);
    };
    std::thread other(count);
    count(), other.join();
    nvshmem_uint64_atomic_set(cell, 1ul << 40, next);
    nvshmem_uint64_atomic_inc(cell, next), nvshmem_uint64_atomic_add(cell, 6, next);
    CHECK(nvshmem_uint64_atomic_fetch_and(cell, 14, next) == (1ul << 40) + 7);
    CHECK(nvshmem_uint64_atomic_fetch_or(cell, 3, next) == 6 && nvshmem_uint64_atomic_fetch_xor(cell, 5, next) == 7);
    CHECK(nvshmem_uint64_atomic_compare_swap(cell, 3, 9, next) == 2);
    CHECK(nvshmem_uint64_atomic_compare_swap(cell, 2, 0, next) == 2);
    int *narrow = reinterpret_cast<int *>(cell);
    CHECK(nvshmem_int_atomic_fetch_add(narrow, -3, next) == 0 && nvshmem_int_atomic_swap(narrow, 4, next) == -3);
    nvshmem_barrier_all();
    CHECK(nvshmem_uint64_atomic_fetch(cell, me) == 4 && nvshmem_uint64_atomic_fetch(cell + 1, 0) == 20ul * pes);
    nvshmem_free(cell);
}

void signals_and_waits() {
    uint64_t *signal = filled<uint64_t>({0});
    int *data = filled(Ints{me, -1}), *status = filled(Ints{1, 0}), *values = filled(Ints{-7, previous});
    nvshmemx_int_put_signal_on_stream(data + 1, data, 1, signal, 5, NVSHMEM_SIGNAL_SET, next, nullptr);
    nvshmemx_signal_op_on_stream(signal, 2, NVSHMEM_SIGNAL_ADD, next, nullptr);
    nvshmemx_signal_wait_until_on_stream(signal, NVSHMEM_CMP_GE, 7, nullptr);
    nvshmemx_int_wait_until_all_vector_on_stream(data, 2, status, NVSHMEM_CMP_EQ, values, nullptr);
    const int comparisons[][2] = {{NVSHMEM_CMP_EQ, 0},  {NVSHMEM_CMP_NE, 1}, {NVSHMEM_CMP_GT, -1},
                                  {NVSHMEM_CMP_GE, -1}, {NVSHMEM_CMP_LT, 1}, {NVSHMEM_CMP_LE, 1}};
    for (auto it : comparisons) nvshmemx_int_wait_until_on_stream(data, it[0], me + it[1], nullptr);
    CHECK(own(data, 2)[1] == previous && own(signal, 1)[0] == 7);
}

// Large enough for the whole grid, and for the heap to grow.
void collectives(size_t count) {
    Ints values(count * pes);
    std::iota(values.begin(), values.end(), me);
    int *source = filled(values), *dest = filled(values), last = count - 1, base = me * count;
    auto at = [&](size_t index) { return own(dest + index, 1)[0]; };
    CHECK(nvshmem_int_broadcast(WORLD, dest, source, count, pes - 1) == 0 && at(last) == last + pes - 1);
    nvshmemx_int_fcollect_on_stream(WORLD, dest, source, count, nullptr);
    CHECK(at(next * count + last) == last + next);
    nvshmem_alltoallmem(WORLD, dest, source, count * sizeof(int));
    CHECK(at(next * count + last) == base + last + next);
    nvshmemx_int_sum_reduce_on_stream(WORLD, dest, source, count, nullptr);
    CHECK(at(last) == last * pes + pes * (pes - 1) / 2);
    nvshmem_int_max_reducescatter(WORLD, dest, source, count);
    CHECK(at(last) == base + last + pes - 1);
    nvshmem_free(dest), nvshmem_free(source);
}

void reductions() {
    double *real = filled<double>({me - 0.5});
    signed char *small = filled<signed char>({static_cast<signed char>(-me), 0});
    uint16_t *bits = filled<uint16_t>({static_cast<uint16_t>(1 << me)});
    nvshmem_double_min_reduce(WORLD, real, real, 1);
    nvshmem_schar_max_reduce(WORLD, small + 1, small, 1);
    nvshmem_uint16_xor_reduce(WORLD, bits, bits, 1);
    CHECK(own(real, 1)[0] == -0.5 && own(small, 2)[1] == 0 && own(bits, 1)[0] == (1 << pes) - 1);
}

void teams() {
    nvshmem_team_t evens, row, column, none;
    nvshmem_team_config_t config = NVSHMEM_TEAM_CONFIG_INITIALIZER, read;
    config.num_contexts = 3;
    int *value = filled(Ints{me}), size = (pes + 1) / 2;
    CHECK(!nvshmem_team_split_strided(WORLD, 0, 2, size, &config, NVSHMEM_TEAM_NUM_CONTEXTS, &evens));
    CHECK((evens == NVSHMEM_TEAM_INVALID) == (me % 2) && nvshmem_team_my_pe(evens) == (me % 2 ? -1 : me / 2));
    if (me % 2 == 0) {
        CHECK(!nvshmem_team_get_config(evens, &read) && read.num_contexts == 3);
        CHECK(nvshmem_team_translate_pe(evens, size - 1, WORLD) == 2 * (size - 1));
        nvshmem_int_sum_reduce(evens, value, value, 1);
        CHECK(nvshmem_barrier(evens) == 0 && own(value, 1)[0] == size * (size - 1));
    }
    nvshmem_team_destroy(evens);
    CHECK(!nvshmem_team_split_2d(WORLD, 2, nullptr, 0, &row, nullptr, 0, &column));
    CHECK(nvshmem_team_my_pe(row) == me % 2 && nvshmem_team_my_pe(column) == me / 2);
    CHECK(nvshmem_team_split_strided(WORLD, 0, 1, pes + 1, nullptr, 0, &none) && none == NVSHMEM_TEAM_INVALID);
    CHECK(nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE) == pes && nvshmem_sync(NVSHMEMX_TEAM_NODE) == 0);
}

void misuse(const std::string &what) {
    int *cell = filled(Ints(4)), local = 0;
    if (what == "pe") nvshmem_int_p(cell, 1, pes);
    if (what == "address") nvshmem_int_put(&local, cell, 1, 0);
    if (what == "alignment") nvshmem_long_atomic_inc(reinterpret_cast<long *>(cell + 1), 0);
    if (what == "cmp") nvshmemx_int_wait_until_on_stream(cell, 6, 0, nullptr);
    if (what == "stride") nvshmem_int_iput(cell, cell, -1, 1, 2, 0);
    if (what == "team") nvshmem_barrier(9);
    if (what == "free") nvshmem_free(cell + 1);
    if (what == "exit" && me == 0) nvshmem_global_exit(7);
    nvshmem_barrier_all();
    nvshmem_finalize();
    nvshmem_malloc(1);
}

}  // namespace

int main(int argc, char **argv) {
    CHECK(nvshmemx_init_status() == NVSHMEM_STATUS_NOT_INITIALIZED);
    nvshmem_init();
    me = nvshmem_my_pe(), pes = nvshmem_n_pes(), next = (me + 1) % pes, previous = (me + pes - 1) % pes;
    CHECK(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) == me);
    if (argc > 1) misuse(argv[1]);
    transfers(), atomics(), signals_and_waits(), collectives(3), collectives(300001), reductions(), teams();
    CHECK(!nvshmem_malloc(0) && !nvshmem_malloc(SIZE_MAX / 2));
    CHECK(reinterpret_cast<uintptr_t>(nvshmem_align(1 << 16, 1)) % (1 << 16) == 0);
    CHECK(nvshmemx_init_status() == NVSHMEM_STATUS_IS_INITIALIZED);
    nvshmem_init(), nvshmem_finalize(), nvshmem_barrier_all(), nvshmem_finalize();
    CHECK(nvshmemx_init_status() == NVSHMEM_STATUS_NOT_INITIALIZED);
    // It starts again, and is finalized at the exit.
    nvshmem_init();
    CHECK(own(static_cast<int *>(nvshmem_calloc(2, 4)), 2) == Ints(2));
    puts("passed");
}
