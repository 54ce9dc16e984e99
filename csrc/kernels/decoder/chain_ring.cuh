// The chain kernel's shared memory, and where each of its warps stands in the ring of weights.
#pragma once

#include "kernels/decoder/chain_plan.cuh"
#include "kernels/decoder/held_inputs.cuh"
#include "kernels/decoder/router.cuh"
#include "kernels/ptx/streaming.cuh"
#include "kernels/ptx/wgmma.cuh"

constexpr int THREADS = 512; // in groups of four warps: two multiply, one ends, one fetches
constexpr int MOST_STAGES = 6;
constexpr int PART_SLICES = 2; // of a stage, that land together
constexpr int PARTS = STAGE_SLICES / PART_SLICES;

struct chain_schedule {
    int count, stages;
    gb_span ahead[GB_CHAIN_SPANS];
    chain_layer layers[GB_CHAIN_JOBS];
};

template <int OCTETS> struct block_memory {
    static constexpr int PAIRS = 8 * OCTETS * GB_STRIP_ROWS / 2; // of a strip
    alignas(128) char scratch[STAGE_SLICES][SCRATCH_BYTES];
    float2 sums[2][STAGE_SLICES][PAIRS]; // of this stage and the next
    float2 totals[ROUND_STRIPS][PAIRS];  // of the stages so far
    chain_schedule all; // the constant cache would miss at each new layer, when every wait counts
    // `full` tells that a part has landed, and `empty` that a stage has been multiplied.
    uint64_t full[MOST_STAGES * PARTS], empty[MOST_STAGES];
    uint64_t sums_read[2], routed, piece_landed;
    uint4 piece_end; // of a read ahead
};

// A place in a ring of barriers, and the parity of its phase.
struct chain_slot {
    int count;
    int index = 0;
    uint32_t parity = 0;

    __device__ void advance() {
        index = index + 1 == count ? 0 : index + 1;
        parity ^= index == 0 ? 1 : 0;
    }
    __device__ void go_back() {
        parity ^= index == 0 ? 1 : 0;
        index = (index == 0 ? count : index) - 1;
    }
};

template <gb_weights_format WEIGHTS, int OCTETS> struct block {
    using tile = weights_tile<WEIGHTS>;
    static constexpr int SLICE_BYTES = SLICE_TILES<WEIGHTS> * tile::BYTES;
    static constexpr int STAGE_BYTES = STAGE_SLICES * SLICE_BYTES;
    static constexpr int PAIRS = block_memory<OCTETS>::PAIRS;

    block_memory<OCTETS> &memory;
    uint32_t ring;
    chosen_experts &chosen;
    chain_slot stage;
    chain_slot turn = {2}; // of the sums

    __device__ uint32_t weights(int slice) const {
        return ring + stage.index * STAGE_BYTES + slice * SLICE_BYTES;
    }
    __device__ uint32_t full(int slice) const {
        return shared_address(memory.full + stage.index * PARTS + slice / PART_SLICES);
    }
    __device__ uint32_t empty() const { return shared_address(memory.empty + stage.index); }
    __device__ uint32_t sums_read() const { return shared_address(memory.sums_read + turn.index); }
    // All but the producers meet here, once the layer or the kernel before has ended.
    static __device__ void await_inputs() { meet(32 * STAGE_SLICES + PAIRS, 2); }
    __device__ int layers() const { return __shfl_sync(~0U, memory.all.count, 0); }
};

template <int OCTETS>
__device__ void open_block(block_memory<OCTETS> &memory, const chain_schedule &all) {
    auto thread = static_cast<int>(threadIdx.x);
    static_assert(sizeof(chain_schedule) / 8 <= THREADS);
    uint64_t word = 0;
    if (thread < static_cast<int>(sizeof(chain_schedule) / 8)) {
        // By its generic address, all of it comes at once, and not a constant at a time.
        asm volatile("ld.u64 %0, [%1];"
                     : "=l"(word)
                     : "l"(reinterpret_cast<const uint64_t *>(&all) + thread));
        reinterpret_cast<uint64_t *>(&memory.all)[thread] = word;
    }
    if (int index = THREADS - 1 - thread; index < MOST_STAGES * PARTS) {
        barrier_init(shared_address(memory.full + index), 1);
        if (index < MOST_STAGES) {
            barrier_init(shared_address(memory.empty + index), STAGE_SLICES);
        }
        if (index < 2) {
            barrier_init(shared_address(memory.sums_read + index), 2 * OCTETS);
        }
        if (index == 0) {
            barrier_init(shared_address(&memory.routed), 1);
            barrier_init(shared_address(&memory.piece_landed), 1);
        }
        publish_barriers();
    }
    __syncthreads();
}
