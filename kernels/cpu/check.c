/* Comparisons. */
#include "cpu/kernels.h"

rl_status rl_cpu_compare(const rl_comparison *job, rl_verdict *verdict) {
    rl_verdict total = rl_verdict_empty();
#pragma omp parallel for reduction(merge : total) if (job->loop.count >= RL_PARALLEL_ELEMENTS)
    for (int64_t index = 0; index < job->loop.count; index++)
        rl_compare_element(job, index, &total);
    *verdict = total;
    return RL_OK;
}
