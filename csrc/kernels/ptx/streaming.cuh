// Copies by Hopper's copy engine that say how long L2 should keep their bytes. Data that is read
// once otherwise pushes out the little that is read again.
#pragma once

#include "kernels/ptx/tma.cuh"

__device__ inline uint64_t l2_policy(bool read_once) {
    uint64_t policy = 0;
    if (read_once) {
        asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    } else {
        asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
    }
    return policy;
}

// The addresses and the size are multiples of 16 bytes.
__device__ inline void load_bytes(uint32_t to, const void *from, int bytes, uint32_t barrier,
                                  uint64_t policy) {
    asm volatile("cp.async.bulk." GB_OWN_SHARED
                 ".global.mbarrier::complete_tx::bytes.L2::cache_hint "
                 "[%0], [%1], %2, [%3], %4;" ::"r"(to),
                 "l"(from), "r"(bytes), "r"(barrier), "l"(policy)
                 : "memory");
}

// Into L2, with the same multiples. Nothing tells when they have landed.
__device__ inline void prefetch_bytes(const void *from, int bytes) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes) : "memory");
}

__device__ inline void multicast_box(uint32_t to, const void *map, box at, uint32_t barrier,
                                     uint16_t ranks, uint64_t policy) {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes."
        "multicast::cluster.L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6, %7;" ::"r"(to),
        "l"(map), "r"(at.along), "r"(at.line), "r"(at.batch), "r"(barrier), "h"(ranks), "l"(policy)
        : "memory");
}

__device__ inline void load_box(uint32_t to, const void *map, box at, uint32_t barrier,
                                uint64_t policy) {
    asm volatile("cp.async.bulk.tensor.3d." GB_OWN_SHARED
                 ".global.mbarrier::complete_tx::bytes.L2::cache_hint "
                 "[%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
                 "l"(map), "r"(at.along), "r"(at.line), "r"(at.batch), "r"(barrier), "l"(policy)
                 : "memory");
}
