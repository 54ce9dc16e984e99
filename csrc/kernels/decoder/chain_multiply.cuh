// How a warp of the chain kernel multiplies its slice of each stage by the inputs that it holds.
#pragma once

#include "kernels/decoder/chain_ring.cuh"

template <gb_weights_format WEIGHTS, int OCTETS> struct slice_multiplier : block<WEIGHTS, OCTETS> {
    using base = block<WEIGHTS, OCTETS>;
    using base::memory, base::chosen, base::stage, base::turn, base::weights, base::full,
        base::empty, base::sums_read, base::await_inputs, base::layers;

    // With `waits`, it first waits for the inputs, but not before it knows where they lie.
    __device__ void fetch_inputs(held_inputs<WEIGHTS, OCTETS> &held, const chain_layer &layer,
                                 const slice &own, int warp, bool waits) const {
        const gb_linear_job &job = layer.job;
        int first_tile = own.segment * layer.segment_tiles + own.first_tile;
        const uint4 *fragments = layer.input_fragments + first_tile * FRAGMENT_TILE_QUADS<OCTETS>;
        bool has_fragments = __any_sync(~0U, layer.input_fragments != nullptr);
        int tokens = job.tokens;
        // Or the compiler would keep addresses from one fetch to the next, with no registers.
        asm volatile("" : "+r"(held.lane), "+l"(fragments));
        if (waits) {
            await_inputs();
        }
        if (own.tiles > 0 && has_fragments) {
            held.fetch_fragments(fragments, tokens);
        } else if (own.tiles > 0) {
            held.fetch_rows(job.input + first_tile * GB_TILE_COLUMNS,
                            int64_t{job.every} * job.weights.columns, tokens, own.tiles,
                            shared_address(memory.scratch[warp]));
        }
    }

    __device__ void multiply(int warp) {
        held_inputs<WEIGHTS, OCTETS> held;
        held.lane = __shfl_xor_sync(~0U, threadIdx.x % 32, 1) ^ 1; // so kept in a register
#pragma unroll 1
        for (int index = 0; index < layers(); index++) {
            const chain_layer &layer = memory.all.layers[index];
            chain_share share = chain_share(layer).for_warp();
            bool weighs = OCTETS == 1 && layer.segments.value > 1;
            if (share.strips == 0) {
                await_inputs();
            }
            share.for_each_run([&](int first_slice, int first, int end) {
                slice own = layer.slice_at(first_slice + warp);
                own.tiles = __shfl_sync(~0U, own.tiles, 0);
                fetch_inputs(held, layer, own, warp, first_slice == 0 && first == 0);
#pragma unroll 1
                for (int strip = first; strip < end; strip++, stage.advance(), turn.advance()) {
                    float sums[OCTETS][4] = {};
                    barrier_wait(full(warp), stage.parity);
                    barrier_wait(sums_read(), turn.parity ^ 1);
                    float weight = weighs ? chosen.shares[own.segment] : 1;
                    held.multiply(weights(warp), own.tiles, sums);
#pragma unroll
                    for (int i = 0; i < 2 * OCTETS; i++) {
                        const float *of_token = sums[i / 2] + i % 2;
                        memory.sums[turn.index][warp][32 * i + held.lane] = {weight * of_token[0],
                                                                             weight * of_token[2]};
                    }
                    // Only now that they have been used are the reads sure to be done. A fence
                    // would allow it sooner, but would wait for global memory too.
                    __syncwarp();
                    barrier_arrive_once_per_warp(empty());
                }
            });
        }
    }
};
