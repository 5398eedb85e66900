#include "cpu/rope/kernels.h"

#include "ops/rope/token.h"

rl_status rl_cpu_prepare(rl_rope_problem *prepared, const rl_rope_problem *problem,
                         rl_report *report) {
    *report = (rl_report){0};
    *prepared = *problem;
    prepared->report = report;
    rl_check_boundaries(prepared, 0, 1);
    return rl_report_take(report, rl_rope_explain_finding);
}

const rl_rope_kernels rl_cpu_rope_kernels = {
    .config = rl_cpu_rope_config,
    .fused = rl_cpu_rope_fused,
    .naive = rl_cpu_rope_naive,
    .tables = rl_cpu_rope_tables,
    .reference = rl_cpu_rope_reference,
};
