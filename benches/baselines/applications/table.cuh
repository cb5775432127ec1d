// Random updates to a distributed table.
#pragma once

#include "trials.cuh"

namespace applications::table {

struct Update {
    uint64_t amount;
    uint32_t pe, word;

    __host__ __device__ Update(uint64_t index, uint32_t pes, uint32_t words)
        : amount(random(index)), pe((amount >> 32) * pes >> 32), word((amount & UINT32_MAX) * words >> 32) {}
};

KERNEL update_table(uint64_t *table, uint32_t words, uint32_t updates, uint32_t rounds) {
    uint64_t first = uint64_t(nvshmem_my_pe()) * updates;
    uint32_t pes = nvshmem_n_pes();
    for (uint32_t round = 0; round < rounds; round++) {
        GRID_SHARE(index, updates) {
            Update update(first + index, pes, words);
            nvshmem_uint64_atomic_add(table + update.word, update.amount, update.pe);
        }
    }
    quiet_block();
}

inline Outcome run(const Options &options) {
    uint32_t words = options.count("--words"), updates = options.count("--updates"), rounds = options.count("--rounds");
    uint32_t me = nvshmem_my_pe(), pes = nvshmem_n_pes();
    std::vector<uint64_t> expected(words);
    for (uint64_t index = 0; index < uint64_t(updates) * pes; index++) {
        Update update(index, pes, words);
        if (update.pe == me) expected[update.word] += update.amount * rounds;
    }
    return repeat(options, rounds, [&] {
        Symmetric<uint64_t> table(words);
        double seconds = timed(options, false, update_table, table.data, words, updates, rounds);
        return Result{seconds, download(table.data, words) == expected};
    });
}

}  // namespace applications::table
