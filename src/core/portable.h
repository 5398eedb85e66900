/* What a header needs to compile as C11 for the host and as CUDA C++ for both sides. */
#ifndef RL_CORE_PORTABLE_H
#define RL_CORE_PORTABLE_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define RL_INLINE static __host__ __device__ __forceinline__
#else
#define RL_INLINE static inline __attribute__((always_inline))
#endif

/* For a function that C++ may also call at compile time. */
#ifdef __cplusplus
#define RL_CONSTANT RL_INLINE constexpr
#else
#define RL_CONSTANT RL_INLINE
#endif

#ifdef __CUDA_ARCH__
#define RL_UNROLL _Pragma("unroll")
#define RL_ROLLED _Pragma("unroll 1")
#else
#define RL_UNROLL
#define RL_ROLLED
#endif

#define RL_RARELY(condition) __builtin_expect(!!(condition), 0)

#ifdef __cplusplus
#define RL_BEGIN_C extern "C" {
#define RL_END_C }
#else
#define RL_BEGIN_C
#define RL_END_C
#endif

RL_INLINE int64_t rl_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* The same in 32 bits, which a GPU does in one instruction. */
RL_INLINE uint32_t rl_least(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

RL_INLINE int64_t rl_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

RL_INLINE int64_t rl_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

/* The largest power of two that divides every number or-ed into `bits`. */
RL_INLINE int64_t rl_lowest_bit(uint64_t bits) {
    return (int64_t)(bits & (0 - bits));
}

RL_INLINE uint32_t rl_mul_high(uint32_t a, uint32_t b) {
#ifdef __CUDA_ARCH__
    return __umulhi(a, b);
#else
    return (uint32_t)(((uint64_t)a * b) >> 32);
#endif
}

RL_INLINE uint32_t rl_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

RL_INLINE float rl_bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

RL_INLINE uint64_t rl_double_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* For an exponent from -1022 to 1023. */
RL_INLINE double rl_power_of_two(int32_t exponent) {
    const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* a * b + c with an exact product. The host's fmaf is a library call that stops vectorisation. */
RL_INLINE float rl_fma(float a, float b, float c) {
#ifdef __CUDA_ARCH__
    return fmaf(a, b, c);
#else
    return (float)((double)a * b + c);
#endif
}

#endif
