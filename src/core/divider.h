/* Division by a run-time constant as a multiply and a shift; a GPU has no integer divider. */
#ifndef RL_CORE_DIVIDER_H
#define RL_CORE_DIVIDER_H

#include "core/portable.h"

typedef struct rl_divider {
    uint32_t divisor, multiplier, shift;
} rl_divider;

/* Exact for divisors from 1, and dividends from 0, up to INT32_MAX. */
static inline rl_divider rl_divider_make(int64_t divisor) {
    const uint64_t d = (uint64_t)divisor;
    const uint32_t shift = d > 1 ? 64 - (uint32_t)__builtin_clzll(d - 1) : 0;
    const uint64_t excess = (UINT64_C(1) << shift) - d;
    const rl_divider divider = {(uint32_t)d,
                                d > 1 && excess ? (uint32_t)((excess << 32) / d + 1) : 0, shift};
    return divider;
}

RL_INLINE uint32_t rl_divide(uint32_t value, rl_divider divider) {
    return (rl_mul_high(value, divider.multiplier) + value) >> divider.shift;
}

/* Returns the remainder, and leaves the quotient in `value`. */
RL_INLINE uint32_t rl_take_digit(uint32_t *value, rl_divider divider) {
    const uint32_t quotient = rl_divide(*value, divider);
    const uint32_t digit = *value - quotient * divider.divisor;
    *value = quotient;
    return digit;
}

#endif
