// Selection by a tensor of indices.
#include "cuda/kernels.cuh"
#include "cuda/walk.cuh"

namespace ropelab {
namespace {

__global__ void gather_kernel(const __grid_constant__ rl_gather job,
                              const __grid_constant__ Dividers dividers, rl_report *report) {
    const rl_loop_operand *out = &job.loop.operand[0], *in = out + 1, *indices = out + 2;
    for_each_index(job.loop.count, [&](int64_t step) {
        const rl_loop_offsets at = locate(job.loop, dividers, step);
        const int64_t index = rl_load_index(indices->data, indices->dtype, at.of[2]);
        if (index >= 0 && index < job.size)
            rl_move(out->data, at.of[0], in->data, at.of[1] + index * job.stride, in->dtype);
        else
            rl_report_add(report, 0, index, job.size);
    });
}

} // namespace

rl_status gather(const rl_gather *job) {
    Launch launch;
    RL_TRY(prepare(&launch, job->loop.device));
    rl_report *report;
    RL_TRY(rl_gpu_claim_report(launch.gpu, rl_explain_bad_index, &report));
    return launch.run(job->loop.count, gather_kernel, *job, dividers_of(job->loop), report);
}

} // namespace ropelab
