#include "base/fma_chain.h"

enum { CHAIN_KEY = 0x6f726269 };

typedef union {
    uint64_t bits;
    double f64;
    float f32;
    uint32_t u32;
    uint16_t halves[2];
} word;

static void set(gb_format format, word *to, int64_t half, double value) {
    if (format == GB_FORMAT_F64) {
        to->f64 = value;
    } else if (format == GB_FORMAT_F32) {
        to->f32 = (float)value;
    } else {
        to->halves[half] = (uint16_t)(format == GB_FORMAT_F16 ? gb_minifloat_encode(value, 5, 10)
                                                              : gb_minifloat_encode(value, 8, 7));
    }
}

static double get_half(gb_format format, uint16_t code) {
    return format == GB_FORMAT_F16 ? gb_format_load(GB_FORMAT_F16, &code)
                                   : gb_format_load(GB_FORMAT_BF16, &code);
}

gb_fma_chain gb_fma_chain_start(gb_format format, int64_t index) {
    if (format == GB_FORMAT_I32) {
        uint64_t bits = gb_random_bits(CHAIN_KEY, (uint64_t)index);
        return (gb_fma_chain){bits >> 32, (uint32_t)bits | 1};
    }
    gb_source source = {GB_UNIFORM, CHAIN_KEY};
    word x = {0};
    word addend = {0};
    for (int64_t i = 0; i < gb_fma_chain_width(format); i++) {
        double spread = gb_random_value(source, format, 4 * index + i);
        set(format, &x, i, gb_random_value(source, format, 4 * index + 2 + i));
        set(format, &addend, i, -1.89 + 0.09 * spread);
    }
    return (gb_fma_chain){x.bits, addend.bits};
}

static void step(gb_format format, word *x, const word *addend) {
    if (format == GB_FORMAT_F64) {
        x->f64 = fma(x->f64, x->f64, addend->f64);
    } else if (format == GB_FORMAT_F32) {
        x->f32 = fmaf(x->f32, x->f32, addend->f32);
    } else if (format == GB_FORMAT_I32) {
        x->u32 = x->u32 * GB_FMA_CHAIN_MULTIPLIER + addend->u32;
    } else {
        for (int i = 0; i < 2; i++) { /* exact in a double, so it is rounded only once */
            double value = get_half(format, x->halves[i]);
            set(format, x, i, value * value + get_half(format, addend->halves[i]));
        }
    }
}

gb_fma_chain gb_fma_chain_advance(gb_format format, gb_fma_chain chain, int64_t steps) {
    word x = {chain.x};
    word addend = {chain.addend};
    for (int64_t i = 0; i < steps; i++) {
        step(format, &x, &addend);
    }
    return (gb_fma_chain){x.bits, chain.addend};
}
