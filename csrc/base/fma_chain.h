/* Chains of multiply-adds whose end depends on their exact length.
 *
 * A linear step would settle on a fixed point, and then hide how often it ran. So floating-point
 * formats iterate x * x + c, with c between -2 and -1.5: the chain is chaotic, never leaves
 * [c, -c], and keeps all of its bits changing. Integers iterate a congruential generator.
 *
 * A word holds one fp64, fp32 or int32, or a pair of fp16 or bf16, in its low bits.
 */
#ifndef GB_BASE_FMA_CHAIN_H
#define GB_BASE_FMA_CHAIN_H

#include "base/random.h"

typedef struct {
    uint64_t x, addend;
} gb_fma_chain;

enum { GB_FMA_CHAIN_MULTIPLIER = 1664525 };

#ifndef __cplusplus
GB_INLINE int64_t gb_fma_chain_width(gb_format format) {
    return gb_format_bytes(format) == 2 ? 2 : 1;
}

/* A different chain for each index. */
gb_fma_chain gb_fma_chain_start(gb_format format, int64_t index);

/* Rounds each step as the GPU's fused multiply-add does. */
gb_fma_chain gb_fma_chain_advance(gb_format format, gb_fma_chain chain, int64_t steps);
#endif

#endif
