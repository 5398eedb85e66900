// The f64 reference.
#include "cuda/judge.cuh"
#include "cuda/rope/kernels.cuh"
#include "ops/rope/reference.h"

namespace ropelab {
namespace {

__global__ void reference_kernel(const __grid_constant__ rl_reference job, rl_verdict *parts) {
    rl_verdict verdict = rl_verdict_empty();
    for_each_index(rl_reference_tasks(&job),
                   [&](int64_t task) { rl_reference_task(&job, task, &verdict); });
    parts[thread_index()] = verdict;
}

} // namespace

rl_status rope_reference(const rl_reference *job, rl_verdict *verdict) {
    return judge(job->device, reference_kernel, *job, rl_reference_tasks(job), verdict);
}

} // namespace ropelab
