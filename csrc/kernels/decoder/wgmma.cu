// A linear layer for many tokens, on Hopper.
//
// The copy engine fills a ring of stages with inputs and with weights as they are stored. Each
// group of four warps takes four strips as wgmma's A, with the inputs as its B. It reads 16-bit
// weights where they lie. Others are unpacked in registers, half a tile while the half before is
// multiplied.
//
// The weights have a producer of their own, which fills the ring without waiting for the last
// kernel. Two blocks with the same rows may form a cluster, in which each fetches half of the
// weights for both. The grid is persistent, so the ring never drains. In clusters of 128 rows, a
// last wave that would leave half of the SMs or more idle is cut into half units.
//
// Targets: 90a
#include "kernels/decoder/tile.cuh"
#include "kernels/decoder/units.cuh"
#include "kernels/ptx/streaming.cuh"
#include "kernels/ptx/wgmma.cuh"

namespace {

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
struct schedule {
    unit_plan units;
    int groups, clusters;
    int whole_units; // the rest are cut in two
    int stages, stage_bytes;
};

// A place in the ring. `full` tells the consumers that it has landed, and `empty` tells the
// producers that the consumers of the whole cluster are done with it.
struct slot {
    const schedule &plan;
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
__device__ void release(uint32_t barrier, unsigned lane, unsigned blocks) {
    asm volatile("{ .reg .pred own; .reg .b32 remote; setp.lt.u32 own, %1, %2;\n"
                 "selp.u32 remote, %1, 0, own; mapa.shared::cluster.u32 remote, %0, remote;\n"
                 "@own mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(barrier),
                 "r"(lane), "r"(blocks)
                 : "memory");
}

__device__ int rank_in_cluster(const gb_linear_job &job) {
    return static_cast<int>(blockIdx.x) & (job.tiling.cluster - 1);
}

// What a block does in one wave. In the last, it may be half a unit: the rows of one group, while
// the other idles.
struct turn {
    unit own;
    int idle_group; // or -1
};

template <typename Each>
__device__ void for_each_turn(const gb_linear_job &job, const schedule &plan, int units,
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
__device__ void produce(const gb_linear_job &job, slot &next, Fetch fetch) {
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
__device__ void produce_weights(const gb_linear_job &job, const CUtensorMap *map, slot next) {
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
__device__ void produce_inputs(const gb_linear_job &job, const CUtensorMap *map, slot next) {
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

// Of four tiles of 16-bit weights. The fields are as in wgmma.cuh, with no swizzle, and from bit 16
// the distance between chunks.
__device__ uint64_t tiles_descriptor(uint32_t address) {
    return (address & 0x3ffff) >> 4 | 128 >> 4 << 16 | uint64_t{1024 >> 4} << 32;
}

// A warp's part of a unit. A stage is released once the next one's first instructions are queued.
template <typename V> struct multiplier {
    using tile = typename V::tile;
    slot &next;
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

template <typename V>
__device__ void consume(const gb_linear_job &job, const schedule &plan, char *memory, int warp) {
    using ending_memory = typename V::ending::shared;
    int group = warp / 4;
    auto *endings =
        reinterpret_cast<ending_memory *>(memory + plan.stages * plan.stage_bytes + BARRIER_BYTES);
    typename V::ending ending = {job, endings[group], 1 + group};
    slot next = {plan, shared_address(memory)};
    await_previous_kernel();
    int units = __shfl_sync(~0U, count_units(job, plan.units), 0);
    for_each_turn(job, plan, units, [&](turn now) {
        multiplier<V> steps = {next, warp, static_cast<unsigned>(job.tiling.cluster)};
        if (now.idle_group == group) {
            steps.idle();
            return;
        }
        now.own.tokens = __shfl_sync(~0U, now.own.tokens, 0);
        ending.share_tokens(now.own);
        float sums[V::TOKENS / 2];
        steps.multiply(sums);
        ending.end(now.own, group, plan.groups, sums);
    });
}

template <typename V>
__global__ void __launch_bounds__(V::MOST_THREADS, 1)
    wgmma_linear(const GB_IN_PLACE maps maps, const GB_IN_PLACE gb_linear_job job,
                 const GB_IN_PLACE schedule plan) {
    extern __shared__ __align__(1024) char memory[];
    int consumers = 4 * plan.groups;
    if (static_cast<int>(threadIdx.x) < plan.stages) {
        slot each = {plan, shared_address(memory), static_cast<int>(threadIdx.x)};
        barrier_init(each.full(), 2);
        barrier_init(each.empty(), consumers * job.tiling.cluster);
        publish_barriers();
    } else if (threadIdx.x == 32) {
        prefetch_map(&maps.weights);
        prefetch_map(&maps.inputs);
    }
    __syncthreads();
    if (job.tiling.cluster > 1) {
        cluster_arrive();
        cluster_wait();
    }
    int warp = warp_index();
    if (warp >= consumers) {
        if constexpr (V::IS_LARGE) {
            shrink_registers<40>();
        }
        slot first = {plan, shared_address(memory)};
        if (warp == consumers && elect_one()) {
            produce_weights<V>(job, &maps.weights, first);
        } else if (warp == consumers + 1 && elect_one()) {
            produce_inputs<V>(job, &maps.inputs, first);
        }
    } else {
        if constexpr (V::IS_LARGE) {
            grow_registers<232>();
        }
        consume<V>(job, plan, memory, warp);
    }
}

// As [strip][tile][eight bytes]. A box lands as it is stored.
bool describe_weights(const gb_linear_job &job, int box_tiles, CUtensorMap *map) {
    const gb_weights &weights = job.weights;
    cuuint32_t tile_bytes = gb_tile_bytes(weights.format);
    cuuint64_t tiles = gb_weights_strip_tiles(&weights);
    const cuuint64_t sizes[] = {tile_bytes / 8, tiles,
                                cuuint64_t(weights.matrices) * gb_weights_strips(&weights)};
    const cuuint64_t strides[] = {tile_bytes, tiles * tile_bytes};
    const cuuint32_t box[] = {tile_bytes / 8, cuuint32_t(box_tiles),
                              cuuint32_t(job.tiling.rows / GB_STRIP_ROWS / job.tiling.cluster)};
    const cuuint32_t every_element[] = {1, 1, 1};
    auto *encode =
        reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(job.settings.encode_tensor_map);
    return encode(map, CU_TENSOR_MAP_DATA_TYPE_UINT64, 3, weights.tiles, sizes, strides, box,
                  every_element, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
                  CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                  CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

template <typename V> cudaError_t launch_variant(cudaStream_t stream, const gb_linear_job &job) {
    const gb_linear_tiling &tiling = job.tiling;
    int64_t stride = int64_t{job.every} * job.weights.columns;
    tensor inputs = {job.input,  CU_TENSOR_MAP_DATA_TYPE_UINT16,
                     2,          job.weights.columns,
                     job.tokens, 1,
                     stride,     stride * job.tokens};
    maps described = {};
    if (!describe_weights(job, V::TILES, &described.weights) ||
        !describe_tensor(job.settings.encode_tensor_map, inputs, V::TOKENS, &described.inputs)) {
        return cudaErrorInvalidValue;
    }
    schedule plan = {};
    plan.units = plan_units(job, V::TILES);
    plan.groups = tiling.rows / GB_GROUP_ROWS;
    // The fewest clusters that finish in the same number of waves; the idle SMs leave them power.
    int parts = gb_wgmma_unit_parts(tiling);
    int64_t pieces = int64_t{parts} * plan.units.down * plan.units.across * tiling.splits;
    int64_t room = job.settings.sm_count / tiling.cluster;
    int64_t turns = gb_ceil_div(pieces, room);
    plan.clusters =
        static_cast<int>(job.batches ? gb_min(pieces, room) : gb_ceil_div(pieces, turns));
    plan.whole_units = static_cast<int>(turns / parts * plan.clusters);
    int stage_bytes = V::TILES * (V::TILE_INPUT_BYTES + 4 * plan.groups * V::tile::BYTES);
    plan.stage_bytes = static_cast<int>(gb_round_up(stage_bytes, 1024));
    int other_bytes =
        BARRIER_BYTES + plan.groups * static_cast<int>(sizeof(typename V::ending::shared));
    int shared_bytes = job.settings.shared_bytes;
    plan.stages =
        static_cast<int>(gb_min(MOST_STAGES, (shared_bytes - other_bytes) / plan.stage_bytes));
    // It takes all the shared memory. A block of attention that started beside it would keep the
    // SM's L1 as small as it is now, and be a quarter slower.
    launch_shape shape = {dim3(plan.clusters * tiling.cluster),
                          static_cast<unsigned>(plan.groups * GROUP_THREADS + V::PRODUCER_THREADS),
                          shared_bytes, static_cast<unsigned>(tiling.cluster)};
    return launch_kernel(stream, wgmma_linear<V>, shape, job.settings.overlap, described, job,
                         plan);
}

} // namespace

GB_LAUNCHER gb_launch_wgmma_linear(cudaStream_t stream, const gb_linear_job *job) {
    return with_weights(job->weights.format, [&](auto format) {
        constexpr gb_weights_format WEIGHTS = decltype(format)::VALUE;
        switch (job->tiling.tokens) {
        case 16:
            return launch_variant<variant<WEIGHTS, 16>>(stream, *job);
        case 32:
            return launch_variant<variant<WEIGHTS, 32>>(stream, *job);
        case 64:
            return launch_variant<variant<WEIGHTS, 64>>(stream, *job);
        case 128:
            return launch_variant<variant<WEIGHTS, 128>>(stream, *job);
        case 256:
            return launch_variant<variant<WEIGHTS, 256>>(stream, *job);
        default:
            return cudaErrorInvalidValue;
        }
    });
}
