#include "jit/launcher.h"

#include "core/cuda.h"
#include "core/pool.h"

static rl_status open_gate(rl_device device) {
    RL_ENTER_GPU(gpu, device);
    rl_gpu_open_gate(gpu);
    return RL_OK;
}

bool rl_launcher_allow_wait(rl_device device) {
    if (rl_pool_is_capturing())
        return false;
    if (device != RL_CPU)
        open_gate(device);
    return true;
}

rl_status rl_launcher_check_capture(rl_device device) {
    if (device == RL_CPU || !rl_pool_is_capturing())
        return RL_OK;
    RL_ENTER_GPU(gpu, device);
    enum cudaStreamCaptureStatus capture;
    RL_TRY_CUDA(cudaStreamIsCapturing(gpu->stream, &capture));
    RL_REQUIRE(capture != cudaStreamCaptureStatusInvalidated,
               "it waits for the GPU, or uses the default stream in code that ropelab did not "
               "build, " RL_LAUNCHER_MODES);
    return RL_OK;
}
