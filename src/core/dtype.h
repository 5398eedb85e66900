/* Reading and writing one element of any dtype, on host or device. Stores round to nearest even. */
#ifndef RL_CORE_DTYPE_H
#define RL_CORE_DTYPE_H

#include "core/portable.h"
#include "ropelab.h"

RL_INLINE int32_t rl_size_of(rl_dtype dtype) {
    return dtype == RL_F16 || dtype == RL_BF16 ? 2 : dtype == RL_F64 || dtype == RL_I64 ? 8 : 4;
}

RL_INLINE bool rl_is_integer(rl_dtype dtype) {
    return dtype == RL_I32 || dtype == RL_I64;
}

/* The dtypes that kernels compute with in f32. */
RL_INLINE bool rl_fits_f32(rl_dtype dtype) {
    return dtype == RL_F32 || dtype == RL_F16 || dtype == RL_BF16;
}

/* Significant bits of a floating dtype, the hidden one included. */
RL_INLINE int32_t rl_precision_of(rl_dtype dtype) {
    return dtype == RL_BF16 ? 8 : dtype == RL_F16 ? 11 : dtype == RL_F32 ? 24 : 53;
}

RL_INLINE float rl_bf16_decode(uint16_t half) {
    return rl_bits_float((uint32_t)half << 16);
}

RL_INLINE uint16_t rl_bf16_encode(float value) {
    const uint32_t bits = rl_float_bits(value);
    const uint32_t rounded = bits + 0x7fff + ((bits >> 16) & 1);
    return (uint16_t)(((bits & 0x7fffffff) > 0x7f800000 ? 0x7fc00000 : rounded) >> 16);
}

RL_INLINE float rl_f16_decode(uint16_t half) {
    const uint32_t size = half & 0x7fffu;
    const uint32_t normal = (size << 13) + (size >= 0x7c00 ? 0x70000000 : 0x38000000);
    const uint32_t subnormal = rl_float_bits((float)(int32_t)size * 0x1p-24f);
    const uint32_t is_subnormal = -(uint32_t)(size < 0x400); /* a mask, so that loops vectorise */
    return rl_bits_float((subnormal & is_subnormal) | (normal & ~is_subnormal) |
                         (half & 0x8000u) << 16);
}

RL_INLINE uint16_t rl_f16_encode(float value) {
    const uint32_t size = rl_float_bits(value) & 0x7fffffff;
    /* Next to 0.5, an f32's last place is an f16 subnormal's, so the addition does the rounding. */
    const uint32_t subnormal = rl_float_bits(rl_bits_float(size) + 0.5f) - 0x3f000000;
    const uint32_t normal = (size - 0x38000000 + 0xfff + ((size >> 13) & 1)) >> 13;
    const uint32_t large = size > 0x7f800000 ? 0x7e00 : size >= 0x47800000 ? 0x7c00 : normal;
    const uint32_t is_subnormal = -(uint32_t)(size < 0x38800000);
    return (uint16_t)((subnormal & is_subnormal) | (large & ~is_subnormal) |
                      ((rl_float_bits(value) >> 16) & 0x8000));
}

/* Narrows to f32 so that a second rounding, to 16 bits, gives what one direct rounding would. */
RL_INLINE float rl_round_to_odd(double value) {
    const float nearest = (float)value;
    if ((double)nearest == value || value != value)
        return nearest;
    return rl_bits_float((rl_float_bits(nearest) - (fabs((double)nearest) > fabs(value))) | 1);
}

RL_INLINE float rl_load_f32(const void *data, rl_dtype dtype, int64_t at) {
    if (dtype == RL_F32)
        return ((const float *)data)[at];
    const uint16_t half = ((const uint16_t *)data)[at];
    return dtype == RL_F16 ? rl_f16_decode(half) : rl_bf16_decode(half);
}

RL_INLINE void rl_store_f32(void *data, rl_dtype dtype, int64_t at, float value) {
    if (dtype == RL_F32)
        ((float *)data)[at] = value;
    else
        ((uint16_t *)data)[at] = dtype == RL_F16 ? rl_f16_encode(value) : rl_bf16_encode(value);
}

RL_INLINE int64_t rl_load_i64(const void *data, rl_dtype dtype, int64_t at) {
    return dtype == RL_I64 ? ((const int64_t *)data)[at] : ((const int32_t *)data)[at];
}

/* Saturates, so that a value too large for i32 cannot wrap into a plausible one. */
RL_INLINE void rl_store_i64(void *data, rl_dtype dtype, int64_t at, int64_t value) {
    if (dtype == RL_I64)
        ((int64_t *)data)[at] = value;
    else
        ((int32_t *)data)[at] = (int32_t)rl_max(INT32_MIN, rl_min(INT32_MAX, value));
}

RL_INLINE double rl_load_f64(const void *data, rl_dtype dtype, int64_t at) {
    if (rl_fits_f32(dtype))
        return rl_load_f32(data, dtype, at);
    return dtype == RL_F64 ? ((const double *)data)[at] : (double)rl_load_i64(data, dtype, at);
}

RL_INLINE void rl_store_f64(void *data, rl_dtype dtype, int64_t at, double value) {
    if (dtype == RL_F64)
        ((double *)data)[at] = value;
    else if (rl_fits_f32(dtype))
        rl_store_f32(data, dtype, at, dtype == RL_F32 ? (float)value : rl_round_to_odd(value));
    else if (fabs(value) < 0x1p63)
        rl_store_i64(data, dtype, at, (int64_t)value);
    else
        rl_store_i64(data, dtype, at, value > 0 ? INT64_MAX : value < 0 ? INT64_MIN : 0);
}

/* Moves an element bit for bit. */
RL_INLINE void rl_move(void *to, int64_t to_at, const void *from, int64_t from_at, rl_dtype dtype) {
    switch (rl_size_of(dtype)) {
    case 2: ((uint16_t *)to)[to_at] = ((const uint16_t *)from)[from_at]; break;
    case 4: ((uint32_t *)to)[to_at] = ((const uint32_t *)from)[from_at]; break;
    default: ((uint64_t *)to)[to_at] = ((const uint64_t *)from)[from_at];
    }
}

#endif
