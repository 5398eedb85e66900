/* Comparisons, and the f64 reference. */
#include "cpu/kernels.h"
#include "rope/reference.h"

#pragma omp declare reduction(merge:rl_verdict : rl_verdict_merge(&omp_out, &omp_in))              \
    initializer(omp_priv = rl_verdict_empty())

rl_status rl_cpu_compare(const rl_comparison *job, rl_verdict *verdict) {
    rl_verdict total = rl_verdict_empty();
#pragma omp parallel for reduction(merge : total) if (job->loop.count >= RL_PARALLEL_ELEMENTS)
    for (int64_t index = 0; index < job->loop.count; index++)
        rl_compare_element(job, index, &total);
    *verdict = total;
    return RL_OK;
}

rl_status rl_cpu_rope_reference(const rl_reference *job, rl_verdict *verdict) {
    const int64_t tasks = rl_reference_tasks(job);
    rl_verdict total = rl_verdict_empty();
#pragma omp parallel for reduction(merge : total) if (tasks * job->size.h >= RL_PARALLEL_ELEMENTS)
    for (int64_t task = 0; task < tasks; task++)
        rl_reference_task(job, task, &total);
    *verdict = total;
    return RL_OK;
}
