// Dispatch and combine for a mixture of experts.
#pragma once

#include <cuda_bf16.h>

#include <cmath>

#include "trials.cuh"

namespace applications::moe {

using bf16 = __nv_bfloat16;

constexpr uint32_t TOP = 8, PACK = 8;

struct Layer {
    uint32_t count, hidden, capacity, own_experts;
    bf16 *tokens;
    uint32_t *experts;
    bf16 *weights;
    uint32_t *rows, *counts;
    bf16 *inbox;
    uint64_t *arrivals;
    bf16 *answers, *output;
};

__host__ __device__ inline bf16 stamp(uint32_t expert, uint32_t round) { return __float2bfloat16((expert + round) % 256); }

// The calling block's part of `0..count` is from x to y.
PART uint2 block_share(uint64_t count) {
    return make_uint2(blockIdx.x * count / gridDim.x, (blockIdx.x + 1) * count / gridDim.x);
}

PART void put_row(const Layer &layer, bf16 *dest, size_t to, const bf16 *source, size_t from, int pe) {
    nvshmemx_putmem_nbi_block(dest + to * layer.hidden, source + from * layer.hidden, layer.hidden * sizeof(bf16), pe);
}

PART void barrier_grid() {
    sync_grid();
    if (blockIdx.x == 0) nvshmemx_barrier_all_block();
    sync_grid();
}

PART void dispatch(const Layer &layer, uint32_t *counts, uint32_t me, uint32_t pes) {
    uint2 choices = block_share(layer.count * TOP);
    for (uint32_t choice = choices.x + threadIdx.x; choice < choices.y; choice += blockDim.x) {
        uint32_t expert = layer.experts[choice], pe = expert % pes, there = expert / pes;
        uint32_t arrival = nvshmem_uint32_atomic_fetch_inc(counts, pe);
        uint32_t row = there * layer.capacity + nvshmem_uint32_atomic_fetch_inc(counts + 1 + there, pe);
        nvshmem_uint64_p(layer.arrivals + arrival, uint64_t(choice * pes + me) << 32 | row, pe);
        layer.rows[choice] = row;
    }
    __syncthreads();
    for (uint32_t choice = choices.x; choice < choices.y; choice++) {
        put_row(layer, layer.inbox, layer.rows[choice], layer.tokens, choice / TOP, layer.experts[choice] % pes);
    }
}

PART void answer(const Layer &layer, uint32_t count, uint32_t round, uint32_t me, uint32_t pes) {
    uint2 arrivals = block_share(count);
    for (uint32_t arrival = arrivals.x; arrival < arrivals.y; arrival++) {
        uint64_t both = layer.arrivals[arrival];
        uint32_t row = both, sender = both >> 32;
        if (threadIdx.x == 0) layer.inbox[size_t(row) * layer.hidden] = stamp(row / layer.capacity * pes + me, round);
        put_row(layer, layer.answers, sender / pes, layer.inbox, row, sender % pes);
    }
}

PART float widen(const uint4 &pack, uint32_t index) { return __bfloat162float(reinterpret_cast<const bf16 *>(&pack)[index]); }

PART void add_up(const Layer &layer) {
    uint32_t packs = layer.hidden / PACK;
    GRID_SHARE(index, layer.count * packs) {
        uint32_t token = index / packs, pack = index % packs;
        uint4 terms[TOP], weights = reinterpret_cast<uint4 *>(layer.weights)[token], sums;
#pragma unroll
        for (uint32_t k = 0; k < TOP; k++) terms[k] = reinterpret_cast<uint4 *>(layer.answers)[(token * TOP + k) * packs + pack];
#pragma unroll
        for (uint32_t i = 0; i < PACK; i++) {
            float sum = 0;
#pragma unroll
            for (uint32_t k = 0; k < TOP; k++) sum += widen(weights, k) * widen(terms[k], i);
            reinterpret_cast<bf16 *>(&sums)[i] = __float2bfloat16(sum);
        }
        reinterpret_cast<uint4 *>(layer.output)[index] = sums;
    }
}

KERNEL dispatch_and_combine(Layer layer, uint32_t rounds) {
    uint32_t me = nvshmem_my_pe(), pes = nvshmem_n_pes(), counters = 1 + layer.own_experts;
    for (uint32_t round = 0; round < rounds; round++) {
        uint32_t *counts = layer.counts + round % 2 * counters, *spare = layer.counts + (round + 1) % 2 * counters;
        dispatch(layer, counts, me, pes);
        barrier_grid();
        answer(layer, counts[0], round, me, pes);
        GRID_SHARE(index, counters) spare[index] = 0;
        barrier_grid();
        add_up(layer);
    }
}

struct Batch {
    std::vector<bf16> tokens, weights;
    std::vector<uint32_t> experts;

    Batch(uint64_t pe, size_t count, size_t hidden, uint32_t all_experts) : tokens(count * hidden), weights(count * TOP) {
        uint64_t index = pe << 40;
        for (auto *numbers : {&tokens, &weights}) {
            for (bf16 &number : *numbers) number = __float2bfloat16(fraction(random(++index)) - 0.5f);
        }
        while (experts.size() < count * TOP) {
            uint32_t expert = random(++index) % all_experts;
            if (!std::count(experts.begin() + experts.size() / TOP * TOP, experts.end(), expert)) experts.push_back(expert);
        }
    }

    // The product of two bf16 is exact in a float, so fusing it with the sum changes nothing.
    std::vector<bf16> reference(size_t hidden, uint32_t round) const {
        std::vector<bf16> output;
        for (size_t index = 0; index < tokens.size(); index++) {
            float sum = 0;
            for (size_t k = 0, choice = index / hidden * TOP; k < TOP; k++, choice++) {
                sum += float(weights[choice]) * float(index % hidden == 0 ? stamp(experts[choice], round) : tokens[index]);
            }
            output.push_back(__float2bfloat16(sum));
        }
        return output;
    }
};

inline Outcome run(const Options &options) {
    uint32_t count = options.count("--tokens"), hidden = options.count("--hidden"), rounds = options.count("--rounds");
    uint32_t all_experts = options.count("--experts"), pes = nvshmem_n_pes();
    uint32_t own_experts = (all_experts + pes - 1) / pes, capacity = count * pes;
    Batch batch(nvshmem_my_pe(), count, hidden, all_experts);
    auto expected = batch.reference(hidden, rounds - 1);
    Symmetric<bf16> tokens(batch.tokens), weights(batch.weights), inbox(size_t(own_experts) * capacity * hidden);
    Symmetric<uint32_t> experts(batch.experts), rows(count * TOP);
    Symmetric<uint64_t> arrivals(capacity * TOP);
    return repeat(options, rounds, [&] {
        Symmetric<uint32_t> counts(2 * (1 + own_experts));
        Symmetric<bf16> answers(expected.size() * TOP), output(expected.size());
        Layer layer{count,     hidden,      capacity,   own_experts,   tokens.data,  experts.data, weights.data,
                    rows.data, counts.data, inbox.data, arrivals.data, answers.data, output.data};
        double seconds = timed(options, true, dispatch_and_combine, layer, rounds);
        return Result{seconds, download(output.data, expected.size()) == expected};
    });
}

}  // namespace applications::moe
