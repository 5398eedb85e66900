// Runs a kernel that judges. Each of its threads keeps a verdict of its own; a second kernel merges
// those to a few, and the host merges the rest.
#ifndef RL_KERNELS_CUDA_JUDGE_CUH
#define RL_KERNELS_CUDA_JUDGE_CUH

#include "core/tensor.h"
#include "cuda/kernels.cuh"

namespace ropelab {

constexpr int64_t host_parts = 2 * (int64_t)default_block;

static __global__ void merge_kernel(rl_verdict *parts, int64_t count) {
    rl_verdict verdict = rl_verdict_empty();
    for_each_index(count, [&](int64_t index) { rl_verdict_merge(&verdict, &parts[index]); });
    parts[thread_index()] = verdict;
}

template <typename Job>
rl_status judge(rl_device device, void (*kernel)(Job, rl_verdict *), const Job &job, int64_t tasks,
                rl_verdict *verdict) {
    Launch launch;
    RL_TRY(prepare(&launch, device));
    const int64_t threads =
        rl_ceil_div(rl_min(tasks, launch.resident_threads() / 2), host_parts) * host_parts;
    const int64_t words = threads * (int64_t)(sizeof(rl_verdict) / sizeof(int64_t));
    rl_tensor scratch;
    RL_TRY(rl_tensor_empty(&scratch, 1, &words, RL_I64, device));
    rl_verdict *parts = (rl_verdict *)scratch.data, merged[host_parts];
    rl_status status = launch.run(threads, kernel, job, parts);
    if (status == RL_OK)
        status = launch.run(host_parts, merge_kernel, parts, threads);
    if (status == RL_OK)
        status = rl_cuda_backend.download(device, merged, parts, sizeof merged);
    rl_tensor_release(&scratch);
    RL_TRY(status);
    for (const rl_verdict &part : merged)
        rl_verdict_merge(verdict, &part);
    return RL_OK;
}

} // namespace ropelab

#endif
