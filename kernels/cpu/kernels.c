#include "cpu/kernels.h"

static rl_status spin(rl_device device, double duration_us) {
    (void)device;
    const double end = rl_clock_us() + duration_us;
    while (duration_us > 0 && rl_clock_us() < end) {
    }
    return RL_OK;
}

const rl_kernels rl_cpu_kernels = {
    .copy_bytes = rl_cpu_copy_bytes,
    .fill = rl_cpu_fill,
    .map = rl_cpu_map,
    .reduce = rl_cpu_reduce,
    .matmul = rl_cpu_matmul,
    .gather = rl_cpu_gather,
    .compare = rl_cpu_compare,
    .spin = spin,
};
