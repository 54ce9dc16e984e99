// How the chain kernel's producers fill its ring with weights, layer after layer.
#pragma once

#include "kernels/decoder/chain_ring.cuh"

template <gb_weights_format WEIGHTS, int OCTETS> struct producer : block<WEIGHTS, OCTETS> {
    using base = block<WEIGHTS, OCTETS>;
    using tile = weights_tile<WEIGHTS>;
    using base::memory, base::chosen, base::stage, base::weights, base::full, base::empty;

    __device__ const char *tiles_of(const chain_layer &layer, int strip, const slice &own) const {
        const gb_weights &weights = layer.job.weights;
        if (gb_linear_has_experts(&layer.job)) {
            int strips = gb_weights_strips(&weights);
            int below = strip / strips;
            strip += (chosen.experts[below + own.segment] - below) * strips;
        }
        return weights.tiles +
               (int64_t{strip} * layer.segment_tiles + own.first_tile) * tile::BYTES;
    }

    __device__ void fetch_weights(int slice, const char *from, int tiles, uint64_t policy) const {
        if (tiles > 0) {
            load_bytes(weights(slice), from, tiles * tile::BYTES, full(slice), policy);
        }
    }

    // More than a stage in flight would hardly make memory faster, but the other reads and writes
    // would wait behind it. Both waits pass at once in the first round.
    __device__ void await_room(int slice) const {
        base earlier = *this;
        earlier.stage.go_back();
        barrier_wait(empty(), stage.parity ^ 1);
        barrier_wait(earlier.full(slice), earlier.stage.parity);
    }

    // A thread for each part, as one alone would be slower than memory.
    __device__ void produce(int part) {
        uint64_t policy = l2_policy(true);
        int first_own = part * PART_SLICES;
#pragma unroll 1
        for (int index = 0; index < memory.all.count; index++) {
            const chain_layer &layer = memory.all.layers[index];
            chain_share share(layer);
            if (layer.routes) {
                barrier_wait(shared_address(&memory.routed), 0);
            }
            share.for_each_run([&](int first_slice, int first, int end) {
                slice one = layer.slice_at(first_slice + first_own);
                slice other = layer.slice_at(first_slice + first_own + 1);
#pragma unroll 1
                for (int strip = first; strip < end; strip++, stage.advance()) {
                    const char *of_one = tiles_of(layer, share.first_strip + strip, one);
                    const char *of_other = tiles_of(layer, share.first_strip + strip, other);
                    await_room(first_own);
                    barrier_expect(full(first_own), (one.tiles + other.tiles) * tile::BYTES);
                    fetch_weights(first_own, of_one, one.tiles, policy);
                    fetch_weights(first_own + 1, of_other, other.tiles, policy);
                }
            });
        }
        if (part == PARTS - 1) {
            read_ahead();
        }
    }

    // Memory would now idle until the next kernel has started. So until the last stage has been
    // multiplied, it brings what comes next into L2. A copy of each piece's end keeps the pace.
    __device__ void read_ahead() {
        constexpr int PIECE_BYTES = 16 << 10;
        uint32_t landed = shared_address(&memory.piece_landed);
        uint32_t parity = 0;
        stage.go_back();
#pragma unroll 1
        for (const gb_span &span : memory.all.ahead) {
#pragma unroll 1
            for (int at = static_cast<int>(blockIdx.x) * PIECE_BYTES;
                 at < span.bytes && !barrier_has_passed(empty(), stage.parity);
                 at += static_cast<int>(gridDim.x) * PIECE_BYTES, parity ^= 1) {
                int bytes = min(PIECE_BYTES, span.bytes - at);
                prefetch_bytes(span.start + at, bytes);
                barrier_expect(landed, sizeof memory.piece_end);
                load_bytes(shared_address(&memory.piece_end),
                           span.start + at + bytes - sizeof memory.piece_end,
                           sizeof memory.piece_end, landed, l2_policy(false));
                barrier_wait(landed, parity);
            }
        }
    }
};
