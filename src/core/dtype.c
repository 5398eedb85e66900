#include "core/dtype.h"

#include "core/error.h"

rl_status rl_dtype_describe(rl_dtype dtype, rl_dtype_info *info) {
    RL_REQUIRE(rl_is_dtype(dtype), "%d is not a dtype", dtype);
    *info = rl_traits_of(dtype);
    return RL_OK;
}

const char *rl_dtype_name(rl_dtype dtype) {
#define NAME(number, name, ...) [number] = (name),
    static const char *const names[RL_DTYPE_COUNT] = {RL_EACH_DTYPE(NAME)};
    return rl_is_dtype(dtype) ? names[dtype] : "an unknown dtype";
}

int32_t rl_dtype_size(rl_dtype dtype) {
    return rl_traits_of(dtype).size;
}
