/* Counter-based random data. A value depends on its key and index alone, so any thread of the CPU
 * or the GPU can make it, in any order and for any storage layout. */
#ifndef GB_BASE_RANDOM_H
#define GB_BASE_RANDOM_H

#include "base/format.h"

typedef enum { GB_UNIFORM, GB_NORMAL, GB_ZEROS } gb_distribution;

typedef struct {
    gb_distribution distribution;
    uint64_t key;
} gb_source;

/* The SplitMix64 sequence (Steele, Lea and Flood), entered at any position. */
GB_INLINE uint64_t gb_random_bits(uint64_t key, uint64_t index) {
    uint64_t z = key + (index + 1) * 0x9e3779b97f4a7c15ULL;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
    return z ^ (z >> 31);
}

/* Uniform on [-1, 1) or standard normal. For integer formats, stretched to fill [-127, 127]. */
GB_INLINE double gb_random_value(gb_source source, gb_format format, int64_t index) {
    if (source.distribution == GB_ZEROS) {
        return 0;
    }
    uint64_t bits = gb_random_bits(source.key, (uint64_t)index);
    bool integer = format >= GB_FORMAT_I8;
    if (source.distribution == GB_UNIFORM) {
        return (double)(int64_t)bits * (integer ? 127 * 0x1p-63 : 0x1p-63);
    }
    double radius = sqrt(-2 * log(((double)(bits >> 32) + 0.5) * 0x1p-32));
    double normal = radius * cos((double)(uint32_t)bits * (6.283185307179586 * 0x1p-32));
    return integer ? fmax(-127.0, fmin(127.0, 32 * normal)) : normal;
}

#endif
