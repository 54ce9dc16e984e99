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
#include "kernels/decoder/wgmma_multiply.cuh"

namespace {

template <typename V>
__device__ void consume(const gb_linear_job &job, const linear_schedule &plan, char *memory,
                        int warp) {
    using ending_memory = typename V::ending::shared;
    int group = warp / 4;
    auto *endings =
        reinterpret_cast<ending_memory *>(memory + plan.stages * plan.stage_bytes + BARRIER_BYTES);
    typename V::ending ending = {job, endings[group], 1 + group};
    linear_slot next = {plan, shared_address(memory)};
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
                 const GB_IN_PLACE linear_schedule plan) {
    extern __shared__ __align__(1024) char memory[];
    int consumers = 4 * plan.groups;
    if (static_cast<int>(threadIdx.x) < plan.stages) {
        linear_slot each = {plan, shared_address(memory), static_cast<int>(threadIdx.x)};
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
        linear_slot first = {plan, shared_address(memory)};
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
    linear_schedule plan = {};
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
