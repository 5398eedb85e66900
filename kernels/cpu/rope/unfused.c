/* The tables that the unfused chain starts from; its other steps are elementwise maps. */
#include "cpu/rope/kernels.h"
#include "ops/rope/simple.h"

rl_status rl_cpu_rope_tables(const rl_rope_problem *problem, const rl_rope_tables *tables) {
    rl_report report;
    rl_rope_problem prepared;
    RL_TRY(rl_cpu_prepare(&prepared, problem, &report));
    const int64_t pairs = rl_table_pairs(problem, tables);
#pragma omp parallel for num_threads(rl_cpu_threads_if(pairs >= RL_PARALLEL_ELEMENTS))
    for (int64_t index = 0; index < pairs; index++)
        rl_tabulate_pair(&prepared, tables, index);
    return rl_report_take(&report, rl_rope_explain_finding);
}
