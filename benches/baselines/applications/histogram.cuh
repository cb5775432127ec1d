// A distributed histogram of keys that follow Zipf's law.
#pragma once

#include <cmath>

#include "trials.cuh"

namespace applications::histogram {

template <bool MERGES> KERNEL count_keys(uint64_t *bins, uint32_t *keys, uint32_t count, uint32_t rounds) {
    uint32_t pes = nvshmem_n_pes();
    for (uint32_t round = 0; round < rounds; round++) {
        GRID_SHARE(index, count) {
            uint32_t key = keys[index];
            if constexpr (MERGES) {
                uint32_t equals = __match_any_sync(__activemask(), key);
                if (threadIdx.x % 32 == __ffs(equals) - 1) nvshmem_uint64_atomic_add(bins + key / pes, __popc(equals), key % pes);
            } else {
                nvshmem_uint64_atomic_inc(bins + key / pes, key % pes);
            }
        }
    }
    quiet_block();
}

inline std::vector<uint32_t> zipf(size_t count, size_t bins, double skew) {
    std::vector<double> cumulative;
    double total = 0;
    for (size_t rank = 1; rank <= bins; rank++) cumulative.push_back(total += std::pow(double(rank), -skew));
    std::vector<uint32_t> keys(count);
    for (size_t index = 0; index < count; index++) {
        auto drawn = std::lower_bound(cumulative.begin(), cumulative.end(), fraction(random(index)) * total);
        keys[index] = (drawn - cumulative.begin()) * 2654435761 % bins;
    }
    return keys;
}

inline Outcome run(const Options &options) {
    uint32_t bins = options.count("--bins"), each = options.count("--keys"), rounds = options.count("--rounds");
    size_t me = nvshmem_my_pe(), pes = nvshmem_n_pes();
    auto all_keys = zipf(each * pes, bins, options.real("--skew"));
    std::vector<uint64_t> expected((bins + pes - 1) / pes);
    for (uint32_t key : all_keys) {
        if (key % pes == me) expected[key / pes] += rounds;
    }
    uint32_t *own = &all_keys[me * each];
    if (options.has("--sorted")) std::sort(own, own + each);
    Symmetric<uint32_t> keys(own, each);
    auto kernel = options.has("--merge") ? count_keys<true> : count_keys<false>;
    return repeat(options, rounds, [&] {
        Symmetric<uint64_t> counts(expected.size());
        double seconds = timed(options, false, kernel, counts.data, keys.data, each, rounds);
        return Result{seconds, download(counts.data, expected.size()) == expected};
    });
}

}  // namespace applications::histogram
