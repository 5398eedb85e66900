/* An event pair behind a gate. While a small kernel holds the stream, the host queues the start
 * event, the work and the stop event; so the GPU never waits for the host between the events. */
#include "core/cuda.h"
#include "core/pool.h"

static rl_status require_usable(rl_device device) {
    RL_REQUIRE(device != RL_CPU, "the stopwatch needs a GPU");
    RL_TRY(rl_device_require(device));
    RL_REQUIRE(!rl_pool_is_capturing(), "the stopwatch cannot run while a graph is captured");
    return RL_OK;
}

rl_status rl_stopwatch_start(rl_device device) {
    RL_TRY(require_usable(device));
    RL_ENTER_GPU(gpu, device);
    RL_REQUIRE(!gpu->stopwatch_running, "the stopwatch is already running");
    gpu->mailbox->gate_timed_out = 0;
    rl_status status = rl_cuda_close_gate(device, ++gpu->gates_closed);
    if (status == RL_OK)
        status = rl_cuda_status(cudaEventRecord(gpu->started, gpu->stream));
    if (status != RL_OK)
        rl_gpu_open_gate(gpu);
    gpu->stopwatch_running = status == RL_OK;
    return status;
}

rl_status rl_stopwatch_stop(rl_device device, rl_lap *lap) {
    RL_TRY(require_usable(device));
    RL_ENTER_GPU(gpu, device);
    RL_REQUIRE(gpu->stopwatch_running, "the stopwatch is not running");
    gpu->stopwatch_running = false;
    const cudaError_t recorded = cudaEventRecord(gpu->stopped, gpu->stream);
    const bool opened_early = !rl_gpu_is_gated(gpu) || gpu->mailbox->gate_timed_out;
    rl_gpu_open_gate(gpu);
    RL_TRY_CUDA(recorded);
    RL_TRY_CUDA(cudaEventSynchronize(gpu->stopped));
    float milliseconds;
    RL_TRY_CUDA(cudaEventElapsedTime(&milliseconds, gpu->started, gpu->stopped));
    *lap = (rl_lap){.elapsed_us = 1e3 * milliseconds, .gate_opened_early = opened_early};
    return rl_gpu_take_reports(gpu);
}
