/* Sines and cosines that stay accurate at any angle.
 *
 * A frequency is held in turns, modulo 1, as a 64-bit binary fraction. Its wrapping product with an
 * integer position is the angle already reduced; the top 32 bits of that are called the phase. */
#ifndef RL_CORE_PHASE_H
#define RL_CORE_PHASE_H

#include "core/portable.h"

#define RL_RADIANS_PER_PHASE ((float)(2 * M_PI * 0x1p-32))

/* Up to here, two f32 terms of pi reduce an angle accurately. */
#define RL_MODERATE_ANGLE 0x1p20f

typedef struct rl_sincos {
    float sin, cos;
} rl_sincos;

RL_INLINE uint32_t rl_phase(uint32_t position, uint64_t turns) {
    return rl_mul_high(position, (uint32_t)turns) + position * (uint32_t)(turns >> 32);
}

/* The binary fraction of 1 / 2 pi, 64 bits at a time. */
RL_INLINE uint64_t rl_inverse_tau_word(int32_t word) {
    return word == 0   ? UINT64_C(0x28be60db9391054a)
           : word == 1 ? UINT64_C(0x7f09d5f47d4d3770)
           : word == 2 ? UINT64_C(0x36d8a5664f10e410)
           : word == 3 ? UINT64_C(0x7f9458eaf7aef158)
                       : 0;
}

/* 2^exponent radians, in turns. Exact for exponents up to 192. */
RL_INLINE uint64_t rl_turns_of_power(int32_t exponent) {
    const int32_t word = exponent >> 6, bit = exponent & 63;
    return rl_inverse_tau_word(word) << bit | rl_inverse_tau_word(word + 1) >> 1 >> (63 - bit);
}

/* An angle equal to this one that is moderate; NaN where there is none. */
RL_INLINE float rl_moderate_angle(float angle) {
    if (fabsf(angle) <= RL_MODERATE_ANGLE)
        return angle;
    const uint32_t bits = rl_float_bits(angle);
    const int32_t exponent = (int32_t)(bits >> 23 & 0xff) - 150;
    const uint32_t phase = rl_phase((bits & 0x7fffff) | 0x800000, rl_turns_of_power(exponent));
    const float reduced = (float)((int32_t)phase * (2 * M_PI * 0x1p-32));
    return (angle < 0 ? -reduced : reduced) + angle * 0.0f;
}

/* Taylor series for |x| up to about pi / 4, then a rotation by whole quarter turns. It uses plain
 * products and sums, so every device gives the same bits. */
RL_INLINE rl_sincos rl_sincos_of_quadrant(float x, uint32_t quadrant) {
    const float z = x * x;
    const float odd = -1.0f / 6 + z * (1.0f / 120 + z * (-1.0f / 5040 + z * (1.0f / 362880)));
    const float even = -0.5f + z * (1.0f / 24 + z * (-1.0f / 720 + z * (1.0f / 40320)));
    const uint32_t sine = rl_float_bits(x + x * z * odd), cosine = rl_float_bits(1 + z * even);
    const uint32_t swap = (sine ^ cosine) & -(quadrant & 1);
    const rl_sincos result = {rl_bits_float(sine ^ swap ^ (quadrant & 2) << 30),
                              rl_bits_float(cosine ^ swap ^ ((quadrant + 1) & 2) << 30)};
    return result;
}

/* With `coarse`, a GPU uses its hardware's sine, which is good to about 2^-21 on [-pi, pi]: enough
 * for 16-bit outputs only. */
RL_INLINE rl_sincos rl_sincos_of_phase(uint32_t phase, bool coarse) {
    if (coarse) {
#ifdef __CUDA_ARCH__
        const float angle = (float)(int32_t)phase * RL_RADIANS_PER_PHASE;
        return {__sinf(angle), __cosf(angle)};
#endif
    }
    const uint32_t quadrant = (phase + 0x20000000) >> 30;
    const int32_t rest = (int32_t)(phase - (quadrant << 30));
    return rl_sincos_of_quadrant((float)rest * RL_RADIANS_PER_PHASE, quadrant);
}

/* Takes the nearest multiple of `quarters` quarter turns, 1 or 4, off a moderate angle. */
RL_INLINE float rl_reduce_angle(float angle, float quarters, uint32_t *multiple) {
    const float rounder = 0x1.8p23f; /* adding it leaves the nearest integer in the low bits */
    const float shifted = rl_fma(angle, (float)M_2_PI / quarters, rounder);
    const float count = shifted - rounder;
    *multiple = rl_float_bits(shifted);
    return rl_fma(count, 0x1.777a5cp-25f * quarters,
                  rl_fma(count, -0x1.921fb6p0f * quarters, angle));
}

RL_INLINE rl_sincos rl_sincos_of_moderate_angle(float angle, bool coarse) {
    uint32_t quadrant;
    if (coarse) {
#ifdef __CUDA_ARCH__
        const float reduced = rl_reduce_angle(angle, 4, &quadrant);
        return {__sinf(reduced), __cosf(reduced)};
#endif
    }
    const float rest = rl_reduce_angle(angle, 1, &quadrant);
    return rl_sincos_of_quadrant(rest, quadrant);
}

#endif
