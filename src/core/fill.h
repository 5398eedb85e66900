/* The value of each element of a fill. It depends only on the seed and the element's row-major
 * index, and calls no maths library, so every device gives the same bits. */
#ifndef RL_CORE_FILL_H
#define RL_CORE_FILL_H

#include "core/loop.h"
#include "core/phase.h"

/* SplitMix64's output function. */
RL_INLINE uint64_t rl_scramble(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

RL_INLINE uint64_t rl_random_bits(uint64_t seed, int64_t index) {
    return rl_scramble(rl_scramble(seed) + ((uint64_t)index + 1) * UINT64_C(0x9e3779b97f4a7c15));
}

/* The natural logarithm of a normal, positive f32, by the series of atanh. */
RL_INLINE float rl_portable_log(float value) {
    const int32_t exponent = (int32_t)(rl_float_bits(value) - 0x3f3504f3) >> 23;
    const float near_one = rl_bits_float(rl_float_bits(value) - ((uint32_t)exponent << 23));
    const float t = (near_one - 1) / (near_one + 1), z = t * t;
    return (float)exponent * (float)M_LN2 + t * (2 + z * (2.0f / 3 + z * (0.4f + z * (2.0f / 7))));
}

/* The Box-Muller transform. */
RL_INLINE float rl_random_normal(uint64_t bits) {
    const float uniform = ((float)(int32_t)(bits >> 33) + 0.5f) * 0x1p-31f;
    return sqrtf(fabsf(2 * rl_portable_log(uniform))) *
           rl_sincos_of_phase((uint32_t)bits, false).cos;
}

/* Rounding may carry a value out of [low, high); the midpoint takes its place. */
RL_INLINE void rl_store_uniform(const rl_loop_operand *out, int64_t at, const rl_fill *fill,
                                uint64_t bits) {
    const double width = fill->high - fill->low;
    const double fraction = (double)(int64_t)(bits >> 11) * 0x1p-53;
    rl_store_f64(out->data, out->dtype, at, fill->low + width * fraction);
    const double stored = rl_load_f64(out->data, out->dtype, at);
    if (stored < fill->low || stored >= fill->high)
        rl_store_f64(out->data, out->dtype, at, fill->low + width / 2);
}

RL_INLINE void rl_fill_element(const rl_loop_operand *out, int64_t at, const rl_fill *fill,
                               int64_t index) {
    const uint64_t bits = rl_random_bits(fill->seed, index);
    switch (fill->kind) {
    case RL_FILL_CONSTANT: rl_store_f64(out->data, out->dtype, at, fill->value); break;
    case RL_FILL_ARANGE: rl_store_f64(out->data, out->dtype, at, (double)index); break;
    case RL_FILL_UNIFORM: rl_store_uniform(out, at, fill, bits); break;
    case RL_FILL_NORMAL: rl_store_f64(out->data, out->dtype, at, rl_random_normal(bits)); break;
    default: {
        const uint64_t choices = (uint64_t)((int64_t)fill->high - (int64_t)fill->low);
        const int64_t value = (int64_t)fill->low + (int64_t)(bits % choices);
        rl_store_f64(out->data, out->dtype, at, (double)value);
    }
    }
}

#endif
