// Reductions. A warp reads neighbours either way: where they fold together, several lanes share an
// element; where they are kept apart, each lane has its own.
#include "cuda/kernels.cuh"
#include "cuda/walk.cuh"

namespace ropelab {
namespace {

constexpr int warp = 32;

// A task is one part of one element, and has `1 << lane_bits` threads. Parts interleave. `threads`
// is a whole number of warps, so that every lane reaches the shuffles.
__global__ void reduce_kernel(const __grid_constant__ rl_reduction job,
                              const __grid_constant__ Dividers dividers, int lane_bits,
                              int64_t threads) {
    const rl_loop_operand &in = job.kept.operand[0];
    const int lanes = 1 << lane_bits;
    for_each_index(threads, [&](int64_t index) {
        const int64_t task = index >> lane_bits, lane = index & (lanes - 1);
        const int64_t part = task / job.kept.count;
        double total = rl_fold_start(job.op);
        if (part < job.parts) {
            const int64_t base = rl_loop_locate(&job.kept, task - part * job.kept.count).of[0];
#pragma unroll 1
            for (int64_t step = part * lanes + lane; step < job.folded.count;
                 step += job.parts * lanes) {
                const int64_t at = base + locate(job.folded, dividers, step).of[0];
                total = rl_fold(job.op, total, rl_load_f64(in.data, in.dtype, at));
            }
        }
        for (int distance = lanes / 2; distance > 0; distance /= 2)
            total = rl_fold(job.op, total, __shfl_xor_sync(0xffffffff, total, distance));
        if (part < job.parts && lane == 0)
            job.out[task] = total;
    });
}

} // namespace

rl_status reduce(const rl_reduction *job) {
    Launch launch;
    RL_TRY(prepare(&launch, job->kept.device));
    const int64_t useful_lanes =
        rl_folds_neighbours(job) ? rl_min(warp, job->folded.count / job->parts) : 1;
    int lane_bits = 0;
    while (2 << lane_bits <= useful_lanes)
        lane_bits++;
    const int64_t threads = rl_ceil_div((job->kept.count * job->parts) << lane_bits, warp) * warp;
    return launch.run(threads, reduce_kernel, *job, dividers_of(job->folded), lane_bits, threads);
}

} // namespace ropelab
