/* The simplest RoPE: one step for each element. */
#include "cpu/rope/kernels.h"
#include "ops/rope/simple.h"

rl_status rl_cpu_rope_naive(const rl_rope_problem *problem) {
    rl_report report;
    rl_rope_problem prepared;
    RL_TRY(rl_cpu_prepare(&prepared, problem, &report));
    const int64_t elements = rl_naive_elements(problem);
#pragma omp parallel for num_threads(rl_cpu_threads_if(elements >= RL_PARALLEL_ELEMENTS))
    for (int64_t element = 0; element < elements; element++)
        rl_naive_element(&prepared, element);
    return rl_report_take(&report, rl_rope_explain_finding);
}
