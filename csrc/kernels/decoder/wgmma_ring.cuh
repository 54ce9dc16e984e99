// The ring of the wgmma linear layer, the turns that a block takes, and the producers that fill it.
#pragma once

#include "kernels/decoder/tile.cuh"
#include "kernels/decoder/units.cuh"
#include "kernels/ptx/streaming.cuh"
#include "kernels/ptx/wgmma.cuh"

constexpr int MOST_STAGES = 16;
constexpr int BARRIER_BYTES = 2 * MOST_STAGES * 8;

template <gb_weights_format WEIGHTS, int TOKENS_> struct variant {
    using tile = weights_tile<WEIGHTS>;
    using ending = group_ending<tile::FORMAT, 1, TOKENS_>;
    static constexpr int TOKENS = TOKENS_;
    static constexpr int TILES = gb_wgmma_step_tiles(WEIGHTS, TOKENS);
    static constexpr int TILE_INPUT_BYTES = TOKENS * TILE_ROW_BYTES;
    // Then the producers are a whole group of four warps, which gives its registers to the others.
    static constexpr bool IS_LARGE = TOKENS > 128;
    static constexpr int PRODUCER_THREADS = IS_LARGE ? GROUP_THREADS : 64;
    static constexpr int MOST_THREADS =
        gb_wgmma_most_groups(TOKENS) * GROUP_THREADS + PRODUCER_THREADS;
};

struct maps {
    CUtensorMap weights, inputs;
};

// Shared memory holds the stages, each with its inputs first; the barriers; and each group's
// ending.
struct linear_schedule {
    unit_plan units;
    int groups, clusters;
    int whole_units; // the rest are cut in two
    int stages, stage_bytes;
};

// A place in the ring. `full` tells the consumers that it has landed, and `empty` tells the
// producers that the consumers of the whole cluster are done with it.
struct linear_slot {
    const linear_schedule &plan;
    uint32_t base;
    int index = 0;
    uint32_t parity = 0;

    __device__ uint32_t stage() const { return base + index * plan.stage_bytes; }
    __device__ uint32_t full() const { return base + plan.stages * plan.stage_bytes + index * 8; }
    __device__ uint32_t empty() const { return full() + MOST_STAGES * 8; }
    __device__ void advance() {
        index = index + 1 == plan.stages ? 0 : index + 1;
        parity ^= index == 0 ? 1 : 0;
    }
};

// Lane i arrives at block i of the cluster, if i is below `blocks`. With an `if` in place of the
// predicate, the compiler would take the loop around it to be divergent.
__device__ inline void release(uint32_t barrier, unsigned lane, unsigned blocks) {
    asm volatile("{ .reg .pred own; .reg .b32 remote; setp.lt.u32 own, %1, %2;\n"
                 "selp.u32 remote, %1, 0, own; mapa.shared::cluster.u32 remote, %0, remote;\n"
                 "@own mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(barrier),
                 "r"(lane), "r"(blocks)
                 : "memory");
}

__device__ inline int rank_in_cluster(const gb_linear_job &job) {
    return static_cast<int>(blockIdx.x) & (job.tiling.cluster - 1);
}

// What a block does in one wave. In the last, it may be half a unit: the rows of one group, while
// the other idles.
struct turn {
    unit own;
    int idle_group; // or -1
};

template <typename Each>
__device__ void for_each_turn(const gb_linear_job &job, const linear_schedule &plan, int units,
                              Each each) {
    int turns = units + max(0, units - plan.whole_units);
#pragma unroll 1
    for (int index = static_cast<int>(blockIdx.x) >> (job.tiling.cluster - 1); index < turns;
         index += plan.clusters) {
        int halves = max(0, index - plan.whole_units); // before it
        each(turn{unit::at(job, plan.units, index - (halves + 1) / 2, rank_in_cluster(job)),
                  index < plan.whole_units ? -1 : halves % 2});
    }
}

// Calls `fetch` with the turn and the first tile of each step, once the stage is free.
template <typename V, typename Fetch>
__device__ void produce(const gb_linear_job &job, linear_slot &next, Fetch fetch) {
    const unit_plan &plan = next.plan.units;
    for_each_turn(job, next.plan, count_units(job, plan), [&](const turn &at) {
#pragma unroll 1
        for (int step = 0; step < plan.steps; step++, next.advance()) {
            barrier_wait(next.empty(), next.parity ^ 1); // passes at once in the first round
            fetch(at, (at.own.split * plan.steps + step) * V::TILES);
        }
    });
}

template <typename V>
__device__ void produce_weights(const gb_linear_job &job, const CUtensorMap *map,
                                linear_slot next) {
    if (job.batches) {
        await_previous_kernel();
    }
    constexpr int STRIP_BYTES = V::TILES * V::tile::BYTES;
    bool for_both = job.tiling.cluster > 1;
    int strips = gb_weights_strips(&job.weights);
    int skipped = rank_in_cluster(job) * 2 * next.plan.groups;
    produce<V>(job, next, [&](const turn &now, int tile) {
        const unit &own = now.own;
        barrier_expect(next.full(), 4 * (now.idle_group < 0 ? next.plan.groups : 1) * STRIP_BYTES);
        box at = {0, tile, own.matrix * strips + own.first_row / GB_STRIP_ROWS + skipped};
        uint32_t to = next.stage() + V::TILES * V::TILE_INPUT_BYTES + skipped * STRIP_BYTES;
        if (!for_both) {
            load_box(to, map, at, next.full(), l2_policy(true));
        } else if (now.idle_group != rank_in_cluster(job)) {
            multicast_box(to, map, at, next.full(), 0b11, l2_policy(true));
        }
    });
    // The other block's last signals must land while this one is still there.
    for (int stage = 0; for_both && stage < next.plan.stages; stage++, next.advance()) {
        barrier_wait(next.empty(), next.parity ^ 1);
    }
}

template <typename V>
__device__ void produce_inputs(const gb_linear_job &job, const CUtensorMap *map, linear_slot next) {
    await_previous_kernel();
    let_next_kernel_start();
    produce<V>(job, next, [&](const turn &now, int tile) {
        barrier_expect(next.full(), V::TILES * V::TILE_INPUT_BYTES);
#pragma unroll
        for (int i = 0; i < V::TILES; i++) {
            box at = {(tile + i) * GB_TILE_COLUMNS, now.own.first_token, 0};
            load_box(next.stage() + i * V::TILE_INPUT_BYTES, map, at, next.full());
        }
    });
}
