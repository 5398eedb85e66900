/* RoPE's kernels for the CPU. */
#ifndef RL_KERNELS_CPU_ROPE_H
#define RL_KERNELS_CPU_ROPE_H

#include "cpu/kernels.h"
#include "ops/rope/kernels.h"

rl_status rl_cpu_rope_config(const rl_rope_problem *problem, rl_rope_config *config,
                             const char **kernel);
rl_status rl_cpu_rope_fused(const rl_rope_problem *problem, const rl_rope_config *config);
rl_status rl_cpu_rope_naive(const rl_rope_problem *problem);
rl_status rl_cpu_rope_tables(const rl_rope_problem *problem, const rl_rope_tables *tables);
rl_status rl_cpu_rope_reference(const rl_reference *job, rl_verdict *verdict);

/* A copy of the problem that reports to `report`, with cu_seqlens checked before any work. */
rl_status rl_cpu_prepare(rl_rope_problem *prepared, const rl_rope_problem *problem,
                         rl_report *report);

#endif
