// The tables that the unfused chain starts from; its other steps are elementwise maps.
#include "cuda/rope/kernels.cuh"
#include "ops/rope/simple.h"

namespace ropelab {
namespace {

__global__ void tables_kernel(const __grid_constant__ rl_rope_problem problem,
                              const __grid_constant__ rl_rope_tables tables) {
    rl_check_boundaries(&problem, thread_index(), thread_count());
    for_each_index(rl_table_pairs(&problem, &tables),
                   [&](int64_t index) { rl_tabulate_pair(&problem, &tables, index); });
}

} // namespace

rl_status rope_tables(const rl_rope_problem *problem, const rl_rope_tables *tables) {
    Launch launch;
    rl_rope_problem prepared;
    RL_TRY(prepare(&launch, problem, &prepared));
    return launch.run(rl_table_pairs(problem, tables), tables_kernel, prepared, *tables);
}

} // namespace ropelab
