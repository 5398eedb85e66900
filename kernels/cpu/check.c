/* Comparisons. */
#include "cpu/kernels.h"

rl_status rl_cpu_compare(const rl_comparison *job, rl_verdict *verdict) {
    rl_verdict total = rl_verdict_empty();
    const int64_t pieces = rl_piece_count(&job->loop);
#pragma omp parallel for reduction(merge : total)                                                  \
    num_threads(rl_cpu_threads_if(job->loop.count >= RL_PARALLEL_ELEMENTS))
    for (int64_t index = 0; index < pieces; index++) {
        const rl_piece piece = rl_piece_at(&job->loop, index);
        for (int64_t i = 0; i < piece.count; i++)
            rl_compare_element(job, piece.first + i, rl_piece_step(&job->loop, piece, i), &total);
    }
    *verdict = total;
    return RL_OK;
}
