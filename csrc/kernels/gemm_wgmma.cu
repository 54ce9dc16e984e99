// Rung 6: Hopper's asynchronous tensor cores and copy engine.
//
// wgmma reads its operands from shared memory, so they never pass through registers. That leaves
// each warp a single job:
//
//   One thread is the producer. It has the copy engine fill a ring of stages, far ahead.
//   Two groups of four warps are consumers. Each multiplies 64 columns of the tile by its 256 rows.
//
// The grid is persistent: a block takes tile after tile, so the ring never drains. Two blocks form
// a cluster that shares its rows of A; each fetches half for both, which saves a third of the reads
// from L2, and at this rate saved power is clock. A finished tile is packed into spare registers
// and stored piece by piece while the next one is already being multiplied.
//
// As in the rung below, the instruction's rows are D's columns.
#include "kernels/gemm.cuh"
#include "kernels/shared_tile.cuh"

#include <cuda.h>

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "kernels/tma.cuh"
#include "kernels/wgmma.cuh"
#endif

namespace {

constexpr int ROWS = 256;
constexpr int COLUMNS = 128; // of a block; a cluster's tile is square
constexpr int CLUSTER = 2;
constexpr int STAGES = 4;
constexpr int THREADS = 3 * 128;

// A warp stores its results in pieces of 64 rows by 16 columns, through two buffers.
constexpr int PIECE_COLUMNS = 16;
constexpr int PIECE_BYTES = PIECE_COLUMNS * TILE_ROW_BYTES;

constexpr int STAGE_BYTES = (ROWS + COLUMNS) * TILE_ROW_BYTES; // A's tile, then B's
constexpr int PIECES_AT = STAGES * STAGE_BYTES;
constexpr int BARRIERS_AT = PIECES_AT + 8 * 2 * PIECE_BYTES;
constexpr int SHARED_BYTES = BARRIERS_AT + 2 * STAGES * 8;

struct maps {
    CUtensorMap a, b, d;
};

GB_INLINE int64_t tiles_per_matrix(const gb_gemm_job &job) {
    return gb_ceil_div(job.m, ROWS) * gb_ceil_div(job.n, int64_t{CLUSTER} * COLUMNS);
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr int DEPTH = TILE_ROW_BYTES / 2;
constexpr int PIECE_ROWS = TILE_ROW_BYTES / 2;
constexpr int PIECES = ROWS / PIECE_ROWS;

// A place in the ring. `full` tells the consumers that it has landed, and `empty` tells the
// producer that the consumers of both blocks are done with it.
struct slot {
    uint32_t base;
    uint32_t index = 0, parity = 0;

    __device__ uint32_t stage() const { return base + index * STAGE_BYTES; }
    __device__ uint32_t full() const { return base + BARRIERS_AT + index * 8; }
    __device__ uint32_t empty() const { return full() + STAGES * 8; }
    __device__ void advance() {
        index = (index + 1) % STAGES;
        parity ^= index == 0;
    }
};

// Calls `work` with the number of each of this block's tiles.
template <typename Work> __device__ void for_each_tile(const gb_gemm_job &job, Work work) {
    auto all = static_cast<unsigned>(tiles_per_matrix(job) * job.batch);
#pragma unroll 1
    for (unsigned tile = blockIdx.x / CLUSTER; tile < all; tile += gridDim.x / CLUSTER) {
        work(tile);
    }
}

// The row, the column and the matrix at which this block's half of a tile starts.
__device__ box locate(const gb_gemm_job &job, unsigned tile) {
    auto each = static_cast<unsigned>(tiles_per_matrix(job));
    corner at = tile_corner(job, tile % each, ROWS, CLUSTER * COLUMNS);
    return {static_cast<int>(at.row), static_cast<int>(at.column + blockIdx.x % CLUSTER * COLUMNS),
            static_cast<int>(tile / each)};
}

__device__ void produce(const gb_gemm_job &job, const maps &maps, slot next) {
    int share = static_cast<int>(blockIdx.x % CLUSTER) * (ROWS / CLUSTER);
    for_each_tile(job, [&](unsigned number) {
        box tile = locate(job, number);
#pragma unroll 1
        for (int64_t k = 0; k < job.k; k += DEPTH, next.advance()) {
            barrier_wait(next.empty(), next.parity ^ 1); // passes at once in the first round
            barrier_expect(next.full(), STAGE_BYTES);
            int along = static_cast<int>(k);
            load_box_for_pair(next.stage() + share * TILE_ROW_BYTES, &maps.a,
                              {along, tile.along + share, tile.batch}, next.full());
            load_box(next.stage() + ROWS * TILE_ROW_BYTES, &maps.b, {along, tile.line, tile.batch},
                     next.full());
        }
    });
}

// A warp's results of its last tile, which wait in registers to be stored.
struct finished {
    uint32_t buffers;
    box at = {0, 0, -1};
    uint32_t pairs[ROWS / 4] = {};

    template <gb_dtype DTYPE, bool SCALED>
    __device__ void take(const gb_gemm_job &job, box corner, float *sums) {
        at = corner;
        unsigned lane = threadIdx.x % 32;
#pragma unroll
        for (int i = 0; i < ROWS / 4; i++) {
            int64_t row = int64_t{at.along} + i / 2 * 8 + lane % 4 * 2;
            int64_t column = int64_t{at.line} + i % 2 * 8 + lane / 4;
            wgmma_settle(sums[2 * i]);
            wgmma_settle(sums[2 * i + 1]);
            bool add_c = job.beta != 0 && row < job.m && column < job.n;
            pairs[i] = SCALED ? pack_results<DTYPE>(job, add_c,
                                                    at.batch * job.d_stride + row + column * job.m,
                                                    sums[2 * i], sums[2 * i + 1])
                              : pack<DTYPE>(sums[2 * i], sums[2 * i + 1]);
        }
    }

    // `piece` must be a constant, or the pairs would have to live in memory.
    __device__ void store(const maps &maps, int piece, uint32_t buffer) const {
        unsigned lane = threadIdx.x % 32;
#pragma unroll
        for (int i = 0; i < PIECE_ROWS / 16; i++) {
            store_blocks(buffer + swizzled(lane % 16, 2 * i + lane / 16),
                         &pairs[piece * PIECE_ROWS / 4 + 4 * i]);
        }
        async_proxy_fence();
        __syncwarp();
        if (lane == 0) {
            store_box(&maps.d, {at.along + piece * PIECE_ROWS, at.line, at.batch}, buffer);
        }
    }

    __device__ void store_between(const maps &maps, int first, int last) const {
#pragma unroll
        for (int piece = 0; piece < PIECES; piece++) {
            if (piece >= first && piece <= last && at.batch >= 0) {
                await_stores<1>(); // only lane 0 has any
                __syncwarp();
                store(maps, piece, buffers + piece % 2 * PIECE_BYTES);
            }
        }
    }
};

__device__ void release(uint32_t empty) {
    if (threadIdx.x % 128 < CLUSTER) {
        barrier_arrive(empty, threadIdx.x % 128);
    }
}

template <gb_dtype DTYPE>
__device__ void consume(const gb_gemm_job &job, const maps &maps, slot next) {
    // Read through a shuffle, so that the compiler knows it to be the same across the warp.
    int warp = __shfl_sync(~0U, static_cast<int>(threadIdx.x / 32) - 4, 0);
    uint32_t own_columns = (ROWS + warp / 4 * 64) * TILE_ROW_BYTES;
    int steps = static_cast<int>(gb_ceil_div(job.k, DEPTH));
    // Stores are spread over the tile and the warps, so that they never crowd out the loads.
    int spacing = steps > PIECES ? steps / PIECES : 1;
    int first_store = spacing * warp / 8;
    finished last = {next.base + PIECES_AT + warp * 2 * PIECE_BYTES};
    float sums[ROWS / 2];
    for_each_tile(job, [&](unsigned number) {
        uint32_t previous = 0;
        int stored = 0;
        box tile = {};
#pragma unroll 1
        for (int step = 0; step < steps; step++, next.advance()) {
            barrier_wait(next.full(), next.parity);
            wgmma_fence();
#pragma unroll
            for (int at = 0; at < TILE_ROW_BYTES; at += WGMMA_SLICE_BYTES) {
                wgmma<DTYPE>(sums, wgmma_descriptor(next.stage() + own_columns + at),
                             wgmma_descriptor(next.stage() + at), step > 0 || at > 0);
            }
            wgmma_commit();
            wgmma_wait<1>(); // this step's stay in flight, and the one before is done
            if (step > 0) {
                release(previous);
            }
            previous = next.empty();
            if (step == 0) { // its divisions hide behind the multiplying
                tile = locate(job, number);
            }
            if (stored < PIECES && step == stored * spacing + first_store) {
                last.store_between(maps, stored, stored);
                stored++;
            }
        }
        last.store_between(maps, stored, PIECES);
        wgmma_wait<0>();
        release(previous);
        tile.line += warp * PIECE_COLUMNS;
        if (job.alpha == 1 && job.beta == 0) {
            last.take<DTYPE, false>(job, tile, sums);
        } else {
            last.take<DTYPE, true>(job, tile, sums);
        }
    });
    // Once both groups are done, the ring has room for all the last pieces at once.
    asm volatile("bar.sync 1, 256;" ::: "memory");
#pragma unroll
    for (int piece = 0; piece < PIECES; piece++) {
        last.store(maps, piece, next.base + (warp * PIECES + piece) * PIECE_BYTES);
    }
    await_stores<0>();
}
#endif

// Older targets, for which the body is empty, cannot take a parameter's address in place.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define GB_IN_PLACE
#else
#define GB_IN_PLACE __grid_constant__
#endif

template <gb_dtype DTYPE>
__global__ void __launch_bounds__(THREADS, 1)
    wgmma_tiles(const GB_IN_PLACE maps maps, gb_gemm_job job) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    extern __shared__ __align__(1024) char memory[];
    slot first = {shared_address(memory)};
    if (threadIdx.x < STAGES) {
        slot each = {first.base, threadIdx.x};
        barrier_init(each.full(), 1);
        barrier_init(each.empty(), 2 * CLUSTER);
        publish_barriers();
    } else if (threadIdx.x == 32) {
        prefetch_map(&maps.a);
        prefetch_map(&maps.b);
        prefetch_map(&maps.d);
    }
    cluster_sync();
    follow_previous_kernel();
    if (threadIdx.x < 128) { // the producer gives its registers to the consumers
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        if (threadIdx.x == 0) {
            produce(job, maps, first);
        }
        cluster_sync(); // a block must stay while the other can still signal it
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        consume<DTYPE>(job, maps, first);
        cluster_sync();
    }
#endif
}

// A batch of matrices whose lines hold `length` elements, to be moved in boxes of 128-byte lines.
bool describe(const gb_gemm_job &job, CUtensorMap *map, const void *data, int64_t length,
              int64_t lines, int64_t leading, int64_t stride, cuuint32_t box_lines) {
    const cuuint64_t sizes[] = {cuuint64_t(length), cuuint64_t(lines), cuuint64_t(job.batch)};
    const cuuint64_t strides[] = {cuuint64_t(2 * leading), cuuint64_t(2 * stride)};
    const cuuint32_t box_sizes[] = {TILE_ROW_BYTES / 2, box_lines, 1};
    const cuuint32_t every_element[] = {1, 1, 1};
    auto *encode = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(job.encode_tensor_map);
    return encode(map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 3, const_cast<void *>(data), sizes, strides,
                  box_sizes, every_element, CU_TENSOR_MAP_INTERLEAVE_NONE,
                  CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                  CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

} // namespace

GB_LAUNCHER gb_launch_gemm_wgmma(cudaStream_t stream, const gb_gemm_job *job) {
    maps described;
    if (!describe(*job, &described.a, job->a, job->k, job->m, job->lda, job->a_stride,
                  ROWS / CLUSTER) ||
        !describe(*job, &described.b, job->b, job->k, job->n, job->ldb, job->b_stride, COLUMNS) ||
        !describe(*job, &described.d, job->d, job->m, job->n, job->m, job->d_stride,
                  PIECE_COLUMNS)) {
        return cudaErrorInvalidValue;
    }
    // The fewest clusters that finish in the same number of waves; the idle SMs leave them power.
    int64_t tiles = tiles_per_matrix(*job) * job->batch;
    int64_t clusters = gb_ceil_div(tiles, gb_ceil_div(tiles, job->sm_count / CLUSTER));

    cudaLaunchAttribute attributes[2] = {};
    attributes[0].id = cudaLaunchAttributeClusterDimension;
    attributes[0].val.clusterDim = {CLUSTER, 1, 1};
    attributes[1].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[1].val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t launch = {
        dim3(clusters * CLUSTER), dim3(THREADS), SHARED_BYTES, stream, attributes, 2};
    const auto *kernel = reinterpret_cast<const void *>(
        job->dtype == GB_DTYPE_FP16 ? wgmma_tiles<GB_DTYPE_FP16> : wgmma_tiles<GB_DTYPE_BF16>);
    void *arguments[] = {&described, const_cast<gb_gemm_job *>(job)};
    cudaError_t status =
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, SHARED_BYTES);
    return status != cudaSuccess ? status : cudaLaunchKernelExC(&launch, kernel, arguments);
}
