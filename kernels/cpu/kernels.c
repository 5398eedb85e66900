#include "cpu/kernels.h"

#include "rope/token.h"

static rl_status spin(rl_device device, double duration_us) {
    (void)device;
    const double end = rl_clock_us() + duration_us;
    while (duration_us > 0 && rl_clock_us() < end) {
    }
    return RL_OK;
}

rl_status rl_cpu_prepare(rl_rope_problem *prepared, const rl_rope_problem *problem,
                         rl_report *report) {
    *report = (rl_report){0};
    *prepared = *problem;
    prepared->report = report;
    rl_check_boundaries(prepared, 0, 1);
    return rl_report_take(report);
}

const rl_kernels rl_cpu_kernels = {
    .copy_bytes = rl_cpu_copy_bytes,
    .fill = rl_cpu_fill,
    .map = rl_cpu_map,
    .reduce = rl_cpu_reduce,
    .compare = rl_cpu_compare,
    .spin = spin,
    .rope_config = rl_cpu_rope_config,
    .rope_fused = rl_cpu_rope_fused,
    .rope_naive = rl_cpu_rope_naive,
    .rope_tables = rl_cpu_rope_tables,
    .rope_reference = rl_cpu_rope_reference,
};
