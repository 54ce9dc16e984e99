// How the chain kernel adds up its warps' sums, writes a layer's outputs and waits for the grid.
#pragma once

#include "kernels/decoder/chain_ring.cuh"
#include "kernels/decoder/epilogue.cuh"
#include "kernels/ptx/counter.cuh"

template <gb_weights_format WEIGHTS, int OCTETS> struct ender : block<WEIGHTS, OCTETS> {
    using base = block<WEIGHTS, OCTETS>;
    using tile = weights_tile<WEIGHTS>;
    using base::PAIRS, base::memory, base::chosen, base::stage, base::turn, base::empty,
        base::sums_read, base::await_inputs, base::layers;

    // Returns the total of a thread's pair over the strip's stages so far.
    __device__ float2 add_stage(int thread, int strip, bool is_first) {
        float2 &total = memory.totals[strip % ROUND_STRIPS][thread];
        float2 sum = is_first ? float2{} : total;
        barrier_wait(empty(), stage.parity);
#pragma unroll
        for (int warp = 0; warp < STAGE_SLICES; warp++) {
            float2 each = memory.sums[turn.index][warp][thread];
            sum = {sum.x + each.x, sum.y + each.y};
        }
        total = sum;
        __syncwarp();
        barrier_arrive_once_per_warp(sums_read());
        stage.advance();
        turn.advance();
        return sum;
    }

    static __device__ void write_fragments(const chain_layer &layer,
                                           const pair_output<tile::FORMAT> &pair, int row) {
        if (pair.epilogue == GB_EPILOGUE_SWIGLU) {
            layer.output_fragments[fragment_place<OCTETS>(pair.token, row / 2)] =
                static_cast<uint16_t>(pair.written);
        } else {
            *reinterpret_cast<uint32_t *>(layer.output_fragments +
                                          fragment_place<OCTETS>(pair.token, row)) = pair.written;
        }
    }

    // A thread has the same pair of rows of every strip, for one token.
    __device__ void end_layer(const chain_layer &layer, int thread) {
        const gb_linear_job &job = layer.job;
        chain_share share = chain_share(layer).for_warp();
        int token = thread / 64 * 8 + thread % 4 * 2 + thread / 32 % 2;
        int rows = token < job.tokens ? job.weights.rows : 0;
        int matrix_strips = gb_weights_strips(&job.weights);
        unsigned long long before = rows > 0 ? fetch_squares(job, token) : 0;
        float squares = 0;
        share.for_each_run([&](int first_slice, int first, int end) {
            bool ends = first_slice + STAGE_SLICES >= share.slices;
#pragma unroll 1
            for (int strip = first; strip < end; strip++) {
                int of_all = share.first_strip + strip;
                int rank = of_all < matrix_strips ? 0 : of_all / matrix_strips; // of an expert
                int row = (of_all - rank * matrix_strips) * GB_STRIP_ROWS + thread % 32 / 4 * 2;
                pair_output<tile::FORMAT> pair = {job.epilogue, token};
                if (ends && row < rows) {
                    pair.aim(job, token + rank, row);
                }
                asm volatile("" : "+l"(before)); // or the aiming would wait for it
                float factor = norm_factor(job, before);
                float2 sums = add_stage(thread, strip, first_slice == 0);
                if (ends && row < rows) {
                    pair.add(sums, factor);
                    squares += pair.write();
                    if (layer.output_fragments) {
                        write_fragments(layer, pair, rank * rows + row);
                    }
                }
                __syncwarp();
            }
        });
        if (auto *to = squares_after(job)) {
            add_squares<GB_STRIP_ROWS / 2, 4>(to + token, squares);
        }
    }

    // The blocks count themselves in after each layer. The very last to do so leaves a zero.
    __device__ void end(int thread) {
        unsigned *counter = memory.all.layers[0].job.arrivals;
        int count = layers();
        await_previous_kernel();
#pragma unroll 1
        for (int index = 0; index < count; index++) {
            const chain_layer &layer = memory.all.layers[index];
            if (index > 0) {
                meet(PAIRS);
                if (thread == 0) {
                    count_up(counter);
                    await_count(counter, index * gridDim.x);
                }
                __syncwarp();
            }
            await_inputs();
            if (index == count - 1) {
                let_next_kernel_start();
            }
            if (OCTETS == 1 && __any_sync(~0U, layer.routes && thread >= 32)) {
                chosen.choose(layer.job.router, 0);
                barrier_arrive_once_per_warp(shared_address(&memory.routed));
            }
            end_layer(layer, thread);
        }
        if (thread == 0) {
            asm volatile("red.global.inc.u32 [%0], %1;" ::"l"(counter), "r"(count * gridDim.x - 1));
        }
    }
};
