// All the linear layers from one attention to the next, for up to 16 tokens. Read chain_plan.cuh
// first.
//
// From one kernel's last byte of weights to the next one's first, memory idles for three or four
// microseconds, which is as long as some of these layers take. So here one kernel runs them all.
// It has a block on each SM, and these must all run at once. Their warps have three jobs:
//
//   Four producers fill a ring in shared memory with weights, layer after layer. They wait only
//   for room and for the choice of experts, so they go on between the layers.
//
//   Eight multiply, each by the inputs that it holds. They are twice as fast as memory, and so make
//   up for the wait before a layer.
//
//   A few add up those warps' sums and write the outputs, while the next stage is multiplied. They
//   tell the other blocks when a layer is done, wait for theirs, and choose the experts.
//
// Targets: 90a
#include "kernels/decoder/chain_end.cuh"
#include "kernels/decoder/chain_multiply.cuh"
#include "kernels/decoder/chain_produce.cuh"

namespace {

template <gb_weights_format WEIGHTS, int OCTETS>
__global__ __launch_bounds__(THREADS, 1) void linear_chain(const GB_IN_PLACE chain_schedule all) {
    using own_block = block<WEIGHTS, OCTETS>;
    extern __shared__ __align__(128) char ring[]; // and after it, a mixture's chosen experts
    __shared__ block_memory<OCTETS> memory;
    open_block(memory, all);
    int stages = __shfl_sync(~0U, memory.all.stages, 0);
    auto *chosen = reinterpret_cast<chosen_experts *>(ring + stages * own_block::STAGE_BYTES);
    own_block own = {memory, shared_address(ring), *chosen, {stages}};
    int warp = warp_index();
    if (warp < STAGE_SLICES) {
        grow_registers<208>();
        slice_multiplier<WEIGHTS, OCTETS>{own}.multiply(warp);
    } else if (warp < STAGE_SLICES + 4) {
        shrink_registers<56>();
        if (int thread = static_cast<int>(threadIdx.x) - 32 * STAGE_SLICES;
            warp < STAGE_SLICES + 2 * OCTETS) {
            ender<WEIGHTS, OCTETS>{own}.end(thread);
        }
    } else {
        shrink_registers<40>();
        if (elect_one()) {
            producer<WEIGHTS, OCTETS>{own}.produce(warp % PARTS);
        }
    }
}

template <gb_weights_format WEIGHTS, int OCTETS>
cudaError_t launch_chain(cudaStream_t stream, const gb_linear_chain &chain) {
    constexpr int STAGE_BYTES = block<WEIGHTS, OCTETS>::STAGE_BYTES;
    const gb_decoder_settings &settings = chain.jobs[0].settings;
    chain_schedule all = {};
    int chosen_bytes = 0;
    for (int index = 0; index < chain.count; index++) {
        all.layers[index] = plan_layer(chain.jobs[index], SLICE_TILES<WEIGHTS>);
        pass_on_fragments(all.layers, index, FRAGMENT_TILE_QUADS<OCTETS>, SLICE_TILES<WEIGHTS>);
        if (gb_linear_has_experts(chain.jobs + index)) {
            all.layers[index].routes = chosen_bytes == 0;
            chosen_bytes = sizeof(chosen_experts);
        }
    }
    int room =
        settings.shared_bytes - static_cast<int>(sizeof(block_memory<OCTETS>)) - chosen_bytes;
    all.count = chain.count;
    all.stages = static_cast<int>(gb_min(room / STAGE_BYTES, MOST_STAGES));
    memcpy(all.ahead, chain.ahead, sizeof all.ahead);
    launch_shape shape = {dim3(settings.sm_count), THREADS,
                          all.stages * STAGE_BYTES + chosen_bytes};
    return launch_kernel(stream, linear_chain<WEIGHTS, OCTETS>, shape, settings.overlap, all);
}

} // namespace

GB_LAUNCHER gb_launch_linear_chain(cudaStream_t stream, const gb_linear_chain *chain) {
    return with_weights(chain->jobs[0].weights.format, [&](auto format) {
        constexpr gb_weights_format WEIGHTS = decltype(format)::VALUE;
        return chain->jobs[0].tokens <= 8 ? launch_chain<WEIGHTS, 1>(stream, *chain)
                                          : launch_chain<WEIGHTS, 2>(stream, *chain);
    });
}
