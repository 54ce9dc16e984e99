// Hopper's copy engine (TMA), the barriers that it signals, and clusters of blocks.
//
// A barrier is eight bytes of shared memory. Its phase ends when the expected threads have arrived
// and the expected bytes have landed; waiters name the parity of the phase that they wait out.
#pragma once

#include "kernels/shared_tile.cuh"

__device__ inline void barrier_init(uint32_t barrier, int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals)
                 : "memory");
}

__device__ inline void barrier_expect(uint32_t barrier, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

// At the same barrier of block `rank` of the cluster.
__device__ inline void barrier_arrive(uint32_t barrier, uint32_t rank) {
    asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;\n"
                 "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(barrier),
                 "r"(rank)
                 : "memory");
}

__device__ inline void barrier_wait(uint32_t barrier, uint32_t parity) {
    asm volatile("{ .reg .pred done; again:\n"
                 "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
                 "@!done bra again; }" ::"r"(barrier),
                 "r"(parity)
                 : "memory");
}

__device__ inline void publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// The two halves of a barrier for the whole cluster. It orders only what publish_barriers has
// released; ordering all memory would cost a microsecond.
__device__ inline void cluster_arrive() {
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

__device__ inline void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// True in one lane. Unlike after a test of threadIdx, the compiler then knows that it is alone, and
// issues a copy without a loop over the lanes around it.
__device__ inline bool elect_one() {
    uint32_t elected = 0;
    asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff; selp.u32 %0, 1, 0, one; }"
                 : "=r"(elected));
    return elected != 0;
}

// A box's corner in a tensor map, fastest axis first. What lies outside the tensor loads as zeros,
// and is not stored.
struct box {
    int along, line, batch;
};

__device__ inline void prefetch_map(const void *map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

__device__ inline void load_box(uint32_t to, const void *map, box at, uint32_t barrier) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3, %4}], [%5];" ::"r"(to),
                 "l"(map), "r"(at.along), "r"(at.line), "r"(at.batch), "r"(barrier)
                 : "memory");
}

// One read of L2 lands at the same address, and signals the same barrier, in both blocks of a pair.
__device__ inline void load_box_for_pair(uint32_t to, const void *map, box at, uint32_t barrier) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes."
                 "multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
                 "l"(map), "r"(at.along), "r"(at.line), "r"(at.batch), "r"(barrier),
                 "h"(uint16_t{3})
                 : "memory");
}

__device__ inline void store_box(const void *map, box at, uint32_t from) {
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4]; "
                 "cp.async.bulk.commit_group;" ::"l"(map),
                 "r"(at.along), "r"(at.line), "r"(at.batch), "r"(from)
                 : "memory");
}

// Until this thread's stores, but for the last few, have read their shared memory.
template <int STORES_LEFT> __device__ inline void await_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(STORES_LEFT) : "memory");
}

// Four blocks of 8 rows by 16 bytes. Lanes 8i to 8i + 7 give the addresses of block i's rows.
__device__ inline void store_blocks(uint32_t address, const uint32_t *words) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
                 "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
                 : "memory");
}

// The next kernel in the stream may set itself up early, and here waits for this one's results.
__device__ inline void follow_previous_kernel() {
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
}
