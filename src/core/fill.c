/* Fills: checked here, run by a device's kernels. */
#include "core/tensor.h"

static double rounded(double value, rl_dtype dtype) {
    union {
        double f64;
        float f32;
        uint16_t half;
        uint8_t byte;
    } stored = {0};
    rl_store_f64(&stored, dtype, 0, value);
    return rl_load_f64(&stored, dtype, 0);
}

/* Otherwise rounding would carry random values out of [low, high). */
static rl_status require_range_in_dtype(const rl_fill *fill, rl_dtype dtype) {
    const double low = fill->low, high = fill->high;
    if (fill->kind == RL_FILL_INTEGERS) {
        const double limit = ldexp(1, rl_precision_of(dtype));
        RL_REQUIRE(low >= -limit && high - 1 <= limit,
                   "low and high must be within %.0f, past which dtype %s skips integers", limit,
                   rl_dtype_name(dtype));
        return RL_OK;
    }
    const double middle = rounded(low + (high - low) / 2, dtype);
    RL_REQUIRE(fmax(-low, high) <
                       rl_traits_of(dtype).most + rl_ulp(rl_traits_of(dtype).most, dtype) / 2 &&
                   middle >= low && middle < high,
               "low and high must be a range that dtype %s can hold, got %.9g and %.9g",
               rl_dtype_name(dtype), low, high);
    return RL_OK;
}

static rl_status require_fill(const rl_fill *fill, rl_dtype dtype) {
    RL_REQUIRE(fill, "the fill is missing");
    RL_REQUIRE(fill->kind >= RL_FILL_CONSTANT && fill->kind <= RL_FILL_INTEGERS,
               "%d is not a kind of fill", fill->kind);
    if (fill->kind == RL_FILL_UNIFORM || fill->kind == RL_FILL_NORMAL)
        RL_REQUIRE(!rl_is_integer(dtype), "dtype must be a floating one, got %s",
                   rl_dtype_name(dtype));
    if (fill->kind == RL_FILL_UNIFORM || fill->kind == RL_FILL_INTEGERS)
        RL_REQUIRE(fill->low < fill->high && isfinite(fill->high - fill->low),
                   "low must be below high, got %.17g and %.17g", fill->low, fill->high);
    if (fill->kind == RL_FILL_INTEGERS)
        RL_REQUIRE(fill->low >= -0x1p53 && fill->high <= 0x1p53 && fill->low == floor(fill->low) &&
                       fill->high == floor(fill->high),
                   "low and high must be integers within 2^53");
    if (fill->kind == RL_FILL_INTEGERS && rl_is_integer(dtype))
        RL_REQUIRE(fill->low >= rl_traits_of(dtype).least &&
                       fill->high - 1 <= rl_traits_of(dtype).most,
                   "low and high must be a range that dtype %s can hold, got %.0f and %.0f",
                   rl_dtype_name(dtype), fill->low, fill->high);
    const bool has_range = fill->kind == RL_FILL_UNIFORM || fill->kind == RL_FILL_INTEGERS;
    return has_range && !rl_is_integer(dtype) ? require_range_in_dtype(fill, dtype) : RL_OK;
}

rl_status rl_tensor_fill(const rl_tensor *tensor, const rl_fill *fill) {
    RL_REQUIRE(tensor, "the tensor is missing");
    RL_TRY(rl_tensor_use_as_output(tensor, "the tensor", tensor->device));
    RL_TRY(require_fill(fill, tensor->dtype));
    const rl_loop_order order = fill->kind == RL_FILL_CONSTANT ? RL_MEMORY_ORDER : RL_ROW_MAJOR;
    const rl_loop loop = rl_loop_make(order, tensor, NULL, NULL);
    return loop.count ? rl_backend_of(loop.device)->kernels->fill(&loop, fill) : RL_OK;
}
