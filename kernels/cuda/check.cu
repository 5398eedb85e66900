// Comparisons.
#include "cuda/judge.cuh"

namespace ropelab {
namespace {

__global__ void compare_kernel(const __grid_constant__ rl_comparison job, rl_verdict *parts) {
    rl_verdict verdict = rl_verdict_empty();
    for_each_index(job.loop.count, [&](int64_t index) {
        rl_compare_element(&job, index, rl_loop_locate(&job.loop, index), &verdict);
    });
    parts[thread_index()] = verdict;
}

} // namespace

rl_status compare(const rl_comparison *job, rl_verdict *verdict) {
    return judge(job->loop.device, compare_kernel, *job, job->loop.count, verdict);
}

} // namespace ropelab
