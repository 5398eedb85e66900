#include "core/dtype.h"

const char *rl_dtype_name(rl_dtype dtype) {
    static const char *const names[RL_DTYPE_COUNT] = {"f32", "f16", "bf16", "f64", "i32", "i64"};
    return dtype >= 0 && dtype < RL_DTYPE_COUNT ? names[dtype] : "an unknown dtype";
}

int32_t rl_dtype_size(rl_dtype dtype) {
    return dtype >= 0 && dtype < RL_DTYPE_COUNT ? rl_size_of(dtype) : 0;
}
