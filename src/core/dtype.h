/* The table of dtypes, and reading and writing one element of any, on host or device. Stores round
 * to nearest even. */
#ifndef RL_CORE_DTYPE_H
#define RL_CORE_DTYPE_H

#include "core/portable.h"
#include "ropelab.h"

#include <float.h>

/* Each dtype's number and name, then its rl_dtype_info. */
#define RL_EACH_DTYPE(ROW)                                                                         \
    ROW(RL_F32, "f32", 4, 24, -126, -FLT_MAX, FLT_MAX)                                             \
    ROW(RL_F16, "f16", 2, 11, -14, -65504, 65504)                                                  \
    ROW(RL_BF16, "bf16", 2, 8, -126, -0x1.fep127, 0x1.fep127)                                      \
    ROW(RL_F64, "f64", 8, 53, -1022, -DBL_MAX, DBL_MAX)                                            \
    ROW(RL_I32, "i32", 4, 0, 0, INT32_MIN, INT32_MAX)                                              \
    ROW(RL_I64, "i64", 8, 0, 0, -0x1p63, 0x1p63)                                                   \
    ROW(RL_F8E4M3, "f8e4m3", 1, 4, -6, -448, 448)                                                  \
    ROW(RL_F8E5M2, "f8e5m2", 1, 3, -14, -57344, 57344)                                             \
    ROW(RL_U8, "u8", 1, 0, 0, 0, UINT8_MAX)                                                        \
    ROW(RL_I8, "i8", 1, 0, 0, INT8_MIN, INT8_MAX)                                                  \
    ROW(RL_BOOL, "bool", 1, 0, 0, 0, 1)

/* All zero for a number that is no dtype. */
RL_INLINE rl_dtype_info rl_traits_of(rl_dtype dtype) {
#define RL_TRAITS(number, name, ...)                                                               \
    case number: {                                                                                 \
        const rl_dtype_info traits = {__VA_ARGS__};                                                \
        return traits;                                                                             \
    }
    switch (dtype) {
        RL_EACH_DTYPE(RL_TRAITS)
    default: RL_TRAITS(RL_DTYPE_COUNT, "", 0, 0, 0, 0, 0)
    }
#undef RL_TRAITS
}

RL_INLINE bool rl_is_dtype(rl_dtype dtype) {
    return dtype >= 0 && dtype < RL_DTYPE_COUNT;
}

/* Never 0, since views divide by it. An operation refuses a number that is no dtype. */
RL_INLINE int32_t rl_size_of(rl_dtype dtype) {
    const int32_t size = rl_traits_of(dtype).size;
    return size > 0 ? size : 1;
}

RL_INLINE int32_t rl_precision_of(rl_dtype dtype) {
    return rl_traits_of(dtype).precision;
}

/* bool counts as one. Kernels ask for each element, so the table is folded into a mask. */
RL_INLINE bool rl_is_integer(rl_dtype dtype) {
#define RL_INTEGER_BIT(number, name, size, precision, ...)                                         \
    | (uint32_t)((precision) == 0) << (number)
    return (uint32_t)dtype < RL_DTYPE_COUNT && ((0 RL_EACH_DTYPE(RL_INTEGER_BIT)) >> dtype & 1);
#undef RL_INTEGER_BIT
}

/* The dtypes that kernels take positions and indices in. */
RL_INLINE bool rl_is_index(rl_dtype dtype) {
    return dtype == RL_I32 || dtype == RL_I64;
}

/* The dtypes that kernels compute with in f32. */
RL_INLINE bool rl_fits_f32(rl_dtype dtype) {
    return dtype == RL_F32 || dtype == RL_F16 || dtype == RL_BF16;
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

/* e5m2 is the top byte of an f16. e4m3's bits, moved to an f16's places, are 2^-8 of its value; it
 * has no infinity, and one NaN of each sign. */
RL_INLINE float rl_f8_decode(uint8_t code, rl_dtype dtype) {
    if (dtype == RL_F8E5M2)
        return rl_f16_decode((uint16_t)(code << 8));
    const float scaled = rl_f16_decode((uint16_t)((code & 0x80) << 8 | (code & 0x7f) << 7));
    return (code & 0x7f) == 0x7f ? NAN : scaled * 0x1p8f;
}

/* Saturates, an infinity too, as CUDA's satfinite conversion does. */
RL_INLINE uint8_t rl_f8_encode(double value, rl_dtype dtype) {
    const rl_dtype_info traits = rl_traits_of(dtype);
    const int32_t fraction_bits = traits.precision - 1;
    const double size = fabs(value) < traits.most ? fabs(value) : traits.most;
    const int32_t exponent =
        (int32_t)rl_max((int64_t)(rl_double_bits(size) >> 52) - 1023, traits.min_exponent);
    /* This sum's last place is the code's, so the addition does the rounding. */
    const uint8_t steps =
        (uint8_t)rl_double_bits(size + rl_power_of_two(exponent + 52 - fraction_bits));
    const int32_t code = ((exponent - traits.min_exponent) << fraction_bits) + steps;
    return value != value ? 0x7f : (uint8_t)(rl_double_bits(value) >> 63 << 7 | (uint64_t)code);
}

/* For a dtype that fits f32. Any other reads as NaN, and is not written. */
RL_INLINE float rl_load_f32(const void *data, rl_dtype dtype, int64_t at) {
    if (dtype == RL_F32)
        return ((const float *)data)[at];
    if (!rl_fits_f32(dtype))
        return NAN;
    const uint16_t half = ((const uint16_t *)data)[at];
    return dtype == RL_F16 ? rl_f16_decode(half) : rl_bf16_decode(half);
}

RL_INLINE void rl_store_f32(void *data, rl_dtype dtype, int64_t at, float value) {
    if (dtype == RL_F32)
        ((float *)data)[at] = value;
    else if (rl_fits_f32(dtype))
        ((uint16_t *)data)[at] = dtype == RL_F16 ? rl_f16_encode(value) : rl_bf16_encode(value);
}

RL_INLINE int64_t rl_load_index(const void *data, rl_dtype dtype, int64_t at) {
    return dtype == RL_I64 ? ((const int64_t *)data)[at] : ((const int32_t *)data)[at];
}

/* For an integer dtype. */
RL_INLINE int64_t rl_load_i64(const void *data, rl_dtype dtype, int64_t at) {
    switch (dtype) {
    case RL_I32:
    case RL_I64: return rl_load_index(data, dtype, at);
    case RL_U8: return ((const uint8_t *)data)[at];
    case RL_I8: return ((const int8_t *)data)[at];
    case RL_BOOL: return ((const uint8_t *)data)[at] != 0;
    default: return 0;
    }
}

/* Saturates, so that a value too large for the dtype cannot wrap into a plausible one. */
RL_INLINE void rl_store_i64(void *data, rl_dtype dtype, int64_t at, int64_t value) {
    switch (dtype) {
    case RL_I64: ((int64_t *)data)[at] = value; break;
    case RL_I32:
        ((int32_t *)data)[at] = (int32_t)rl_max(INT32_MIN, rl_min(INT32_MAX, value));
        break;
    case RL_U8: ((uint8_t *)data)[at] = (uint8_t)rl_max(0, rl_min(UINT8_MAX, value)); break;
    case RL_I8: ((int8_t *)data)[at] = (int8_t)rl_max(INT8_MIN, rl_min(INT8_MAX, value)); break;
    case RL_BOOL: ((uint8_t *)data)[at] = value != 0; break;
    default: break;
    }
}

RL_INLINE double rl_load_f64(const void *data, rl_dtype dtype, int64_t at) {
    switch (dtype) {
    case RL_F64: return ((const double *)data)[at];
    case RL_F32:
    case RL_F16:
    case RL_BF16: return rl_load_f32(data, dtype, at);
    case RL_F8E4M3:
    case RL_F8E5M2: return rl_f8_decode(((const uint8_t *)data)[at], dtype);
    default: return rl_is_integer(dtype) ? (double)rl_load_i64(data, dtype, at) : NAN;
    }
}

RL_INLINE void rl_store_f64(void *data, rl_dtype dtype, int64_t at, double value) {
    switch (dtype) {
    case RL_F64: ((double *)data)[at] = value; break;
    case RL_F32: ((float *)data)[at] = (float)value; break;
    case RL_F16:
    case RL_BF16: rl_store_f32(data, dtype, at, rl_round_to_odd(value)); break;
    case RL_F8E4M3:
    case RL_F8E5M2: ((uint8_t *)data)[at] = rl_f8_encode(value, dtype); break;
    case RL_BOOL: rl_store_i64(data, dtype, at, value != 0); break;
    default: {
        const int64_t extreme = value > 0 ? INT64_MAX : value < 0 ? INT64_MIN : 0;
        rl_store_i64(data, dtype, at, fabs(value) < 0x1p63 ? (int64_t)value : extreme);
    }
    }
}

/* Moves an element bit for bit. */
RL_INLINE void rl_move(void *to, int64_t to_at, const void *from, int64_t from_at, rl_dtype dtype) {
    switch (rl_size_of(dtype)) {
    case 1: ((uint8_t *)to)[to_at] = ((const uint8_t *)from)[from_at]; break;
    case 2: ((uint16_t *)to)[to_at] = ((const uint16_t *)from)[from_at]; break;
    case 4: ((uint32_t *)to)[to_at] = ((const uint32_t *)from)[from_at]; break;
    case 8: ((uint64_t *)to)[to_at] = ((const uint64_t *)from)[from_at]; break;
    default: break;
    }
}

#endif
