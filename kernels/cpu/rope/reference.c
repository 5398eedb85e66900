/* The f64 reference. */
#include "ops/rope/reference.h"
#include "cpu/rope/kernels.h"

rl_status rl_cpu_rope_reference(const rl_reference *job, rl_verdict *verdict) {
    const int64_t tasks = rl_reference_tasks(job);
    rl_verdict total = rl_verdict_empty();
#pragma omp parallel for reduction(merge : total)                                                  \
    num_threads(rl_cpu_threads_if(tasks * job->size.h >= RL_PARALLEL_ELEMENTS))
    for (int64_t task = 0; task < tasks; task++)
        rl_reference_task(job, task, &total);
    *verdict = total;
    return RL_OK;
}
