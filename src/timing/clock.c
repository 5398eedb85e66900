/* Timing primitives that every device has. */
#include "core/tensor.h"

#include <time.h>

/* Twice the cache, since neither kind of processor evicts strictly by age. */
enum { FLUSH_FACTOR = 2 };

double rl_clock_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

rl_status rl_device_spin(rl_device device, double duration_us) {
    RL_TRY(rl_device_require(device));
    RL_REQUIRE(duration_us >= 0 && duration_us <= 60e6, "a spin must last from 0 to 60 seconds");
    return rl_backend_of(device)->kernels->spin(device, duration_us);
}

rl_status rl_cache_flush(rl_device device) {
    /* Kept for good: fresh CPU pages would cost far more than the flush. */
    static _Thread_local rl_tensor buffer;
    if (!buffer.data || buffer.device != device) {
        rl_device_info info;
        RL_TRY(rl_device_describe(device, &info));
        rl_tensor_release(&buffer);
        const int64_t count = FLUSH_FACTOR * info.cache_bytes / (int64_t)sizeof(double);
        RL_TRY(rl_tensor_empty(&buffer, 1, &count, RL_F64, device));
    }
    /* Not zeros: a run of those may become a memset that bypasses the cache. */
    return rl_tensor_fill(&buffer, &(rl_fill){.kind = RL_FILL_CONSTANT, .value = M_PI});
}
