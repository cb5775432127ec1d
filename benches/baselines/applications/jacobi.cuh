// A Jacobi solver that exchanges halos and tests for convergence inside its kernel.
#pragma once

#include <cmath>

#include "trials.cuh"

namespace applications::jacobi {

struct Band {
    uint32_t rows, columns;
    float *fields[2];
    uint64_t *halos;
    uint32_t *moved_here, *moved_anywhere;
};

struct Limits {
    uint32_t sweeps, test_every;
    float tolerance;
};

PART float sweep_rows(const Band &band, const float *from, float *to, uint32_t sweep, int me, int pes) {
    uint32_t columns = band.columns;
    float farthest = 0;
    for (uint32_t row = 1 + blockIdx.x; row <= band.rows; row += gridDim.x) {
        bool is_top = row == 1 && me > 0, is_bottom = row == band.rows && me + 1 < pes;
        for (uint32_t column = threadIdx.x; column < columns - 2; column += blockDim.x) {
            uint32_t at = row * columns + 1 + column;
            float above = from[at - columns], below = from[at + columns];
            float left = from[at - 1], right = from[at + 1], before = from[at];
            auto halo = [&](uint32_t sweep, bool is_upper) { return band.halos + (sweep % 2 * 2 + is_upper) * columns + column; };
            if ((is_top || is_bottom) && sweep > 1) {
                uint64_t word = nvshmem_signal_wait_until(halo(sweep - 1, is_top), NVSHMEM_CMP_GE, uint64_t(sweep - 1) << 32);
                (is_top ? above : below) = __uint_as_float(word);
            }
            float mean = 0.25f * (above + below + left + right);
            if (is_top || is_bottom) {
                uint64_t word = uint64_t(sweep) << 32 | __float_as_uint(mean);
                nvshmemx_signal_op(halo(sweep, is_bottom), word, NVSHMEM_SIGNAL_SET, is_top ? me - 1 : me + 1);
            }
            to[at] = mean;
            farthest = fmaxf(farthest, fabsf(mean - before));
        }
    }
    return farthest;
}

KERNEL solve(Band band, Limits limits) {
    int me = nvshmem_my_pe(), pes = nvshmem_n_pes();
    float *from = band.fields[0], *to = band.fields[1];
    for (uint32_t sweep = 1; sweep <= limits.sweeps; sweep++) {
        bool moved = sweep_rows(band, from, to, sweep, me, pes) > limits.tolerance;
        float *spare = from;
        from = to, to = spare;

        bool tests = sweep % limits.test_every == 0;
        if (tests && __syncthreads_or(moved) && threadIdx.x == 0) *band.moved_here = sweep;
        sync_grid();
        if (tests) {
            // For one element, a warp is quicker than a block.
            if (blockIdx.x == 0 && threadIdx.x < 32) {
                nvshmemx_uint32_max_reduce_warp(NVSHMEM_TEAM_WORLD, band.moved_anywhere, band.moved_here, 1);
            }
            sync_grid();
            if (*band.moved_anywhere < sweep) break;
        }
    }
    quiet_block();
}

// Solves the whole problem in `field`, and returns the number of sweeps.
inline uint32_t reference(std::vector<float> &field, size_t columns, Limits limits) {
    std::vector<float> means = field;
    for (uint32_t sweep = 1; sweep <= limits.sweeps; sweep++) {
        int moved = 0;
        for (size_t row = columns; row + columns < field.size(); row += columns) {
            for (size_t at = row + 1; at + 1 < row + columns; at++) {
                means[at] = 0.25f * (field[at - columns] + field[at + columns] + field[at - 1] + field[at + 1]);
                moved |= std::abs(means[at] - field[at]) > limits.tolerance;
            }
        }
        field.swap(means);
        if (!moved && sweep % limits.test_every == 0) return sweep;
    }
    return limits.sweeps;
}

inline Outcome run(const Options &options) {
    uint32_t rows = options.count("--rows"), columns = options.count("--columns");
    Limits limits{options.count("--rounds"), options.count("--test-every"), float(options.real("--tolerance"))};
    size_t points = size_t(rows) * columns, first = nvshmem_my_pe() * points;
    std::vector<float> start(points * nvshmem_n_pes() + 2 * columns);
    for (size_t index = 0; index < start.size(); index++) start[index] = fraction(random(index));
    auto expected = start;
    uint32_t sweeps = reference(expected, columns, limits);
    return repeat(options, sweeps, [&] {
        Symmetric<float> even(&start[first], points + 2 * columns), odd(&start[first], points + 2 * columns);
        Symmetric<uint64_t> halos(4 * columns);
        Symmetric<uint32_t> moved(2);
        Band band{rows, columns, {even.data, odd.data}, halos.data, moved.data, moved.data + 1};
        double seconds = timed(options, true, solve, band, limits);
        auto own_rows = download(band.fields[sweeps % 2] + columns, points);
        return Result{seconds, std::equal(own_rows.begin(), own_rows.end(), &expected[first + columns])};
    });
}

}  // namespace applications::jacobi
