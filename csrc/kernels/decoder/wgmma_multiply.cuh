// How a group of four warps multiplies its strips of weights, step by step as the ring fills.
#pragma once

#include "kernels/decoder/wgmma_ring.cuh"

// Of four tiles of 16-bit weights. The fields are as in wgmma.cuh, with no swizzle, and from bit 16
// the distance between chunks.
__device__ inline uint64_t tiles_descriptor(uint32_t address) {
    return (address & 0x3ffff) >> 4 | 128 >> 4 << 16 | uint64_t{1024 >> 4} << 32;
}

// A warp's part of a unit. A stage is released once the next one's first instructions are queued.
template <typename V> struct multiplier {
    using tile = typename V::tile;
    linear_slot &next;
    int warp;
    unsigned blocks; // of the cluster
    // The shuffle keeps it in a register, where the compiler would ask for it again in every step.
    unsigned lane = __shfl_xor_sync(~0U, threadIdx.x % 32, 1) ^ 1;
    uint32_t previous = 0;

    __device__ uint32_t tiles_of(int of_warp) const {
        return next.stage() + V::TILES * (V::TILE_INPUT_BYTES + of_warp * tile::BYTES);
    }

    __device__ void in_place(float *sums) {
#pragma unroll 1
        for (int step = 0; step < next.plan.units.steps; step++, next.advance()) {
            uint64_t a = tiles_descriptor(tiles_of(warp / 4 * 4));
            uint64_t b = wgmma_descriptor(next.stage());
            barrier_wait(next.full(), next.parity);
            wgmma_fence();
#pragma unroll
            for (int k = 0; k < TILE_FRAGMENTS; k++) {
                wgmma<tile::DTYPE, V::TOKENS>(sums, a + k * 256 / 16,
                                              b + k * WGMMA_SLICE_BYTES / 16, step > 0 || k > 0);
            }
            wgmma_commit();
            wgmma_wait<1>();
            release(previous, lane, step > 0 ? blocks : 0);
            previous = next.empty();
        }
    }

    __device__ void read(tile (&weights)[V::TILES]) const {
        barrier_wait(next.full(), next.parity);
#pragma unroll
        for (int i = 0; i < V::TILES; i++) {
            weights[i].read(tiles_of(warp) + i * tile::BYTES, lane);
        }
    }

    // The fragments' registers must not change until the wait after the next.
    static __device__ void queue(float *sums, uint32_t (&a)[2][4], uint64_t b, bool add) {
#pragma unroll
        for (int i = 0; i < 8; i++) {
            wgmma_settle(a[i / 4][i % 4]);
        }
        wgmma_fence();
        wgmma_from_registers<tile::DTYPE, V::TOKENS>(sums, a[0], b, add);
        wgmma_from_registers<tile::DTYPE, V::TOKENS>(sums, a[1], b + WGMMA_SLICE_BYTES / 16, true);
        wgmma_commit();
        wgmma_wait<1>();
    }

    // The next stage's weights are read before the last half is queued, which hides their latency.
    __device__ void unpacking(float *sums) {
        constexpr int HALVES = 2 * V::TILES;
        int steps = next.plan.units.steps;
        uint32_t a[2][2][4];
        tile weights[V::TILES];
        read(weights);
#pragma unroll 1
        for (int step = 0; step < steps; step++) {
            uint64_t b = wgmma_descriptor(next.stage());
#pragma unroll
            for (int half = 0; half < HALVES; half++) {
                weights[half / 2].fragment(half % 2 * 2, a[half % 2][0]);
                weights[half / 2].fragment(half % 2 * 2 + 1, a[half % 2][1]);
                if (half == HALVES - 1) {
                    previous = next.empty();
                    next.advance();
                    if (step + 1 < steps) {
                        read(weights);
                    }
                }
                int offset = half / 2 * V::TILE_INPUT_BYTES + half % 2 * 2 * WGMMA_SLICE_BYTES;
                queue(sums, a[half % 2], b + offset / 16, step > 0 || half > 0);
                if (half == 0) {
                    release(previous, lane, step > 0 ? blocks : 0);
                }
            }
        }
    }

    __device__ void idle() {
#pragma unroll 1
        for (int step = 0; step < next.plan.units.steps; step++, next.advance()) {
            barrier_wait(next.full(), next.parity);
            __syncwarp();
            release(next.empty(), lane, blocks);
        }
    }

    __device__ void multiply(float *sums) {
        if constexpr (tile::BITS == 16) {
            in_place(sums);
        } else {
            unpacking(sums);
        }
        wgmma_wait<0>();
        release(previous, lane, blocks);
#pragma unroll
        for (int i = 0; i < V::TOKENS / 2; i++) {
            wgmma_settle(sums[i]);
        }
    }
};
