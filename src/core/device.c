#include "core/backend.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef ROPELAB_CUDA
#include "core/cuda.h"

rl_status rl_sync(void) {
    for (rl_device device = 0; device < RL_MAX_GPUS; device++)
        if (rl_gpu_is_open(device))
            RL_TRY(rl_device_sync(device));
    return RL_OK;
}
#else
rl_status rl_sync(void) {
    return RL_OK;
}

void rl_cuda_describe(rl_cuda_info *info) {
    *info = (rl_cuda_info){.why_no_gpu = "this build was made without the CUDA Toolkit"};
}
#endif

const rl_backend *rl_backend_of(rl_device device) {
    return RL_FOR_DEVICE(device, &rl_cpu_backend, &rl_cuda_backend);
}

bool rl_is_profiled(void) {
    return getenv("CUDA_INJECTION64_PATH") || getenv("NV_SANITIZER_INJECTION_PORT_BASE");
}

rl_text rl_device_text(rl_device device) {
    rl_text name = {"cpu"};
    if (device != RL_CPU)
        snprintf(name.text, sizeof name.text, "cuda:%d", device);
    return name;
}

rl_status rl_device_require(rl_device device) {
    if (device == RL_CPU)
        return RL_OK;
    rl_cuda_info cuda;
    rl_cuda_describe(&cuda);
    if (cuda.gpus == 0)
        return RL_FAIL(RL_ERROR_UNSUPPORTED, "device cuda:%d is not available: %s", device,
                       cuda.why_no_gpu);
    RL_REQUIRE(device >= 0 && device < cuda.gpus,
               "device cuda:%d does not exist; the last GPU is cuda:%d", device, cuda.gpus - 1);
    return RL_OK;
}

rl_status rl_device_describe(rl_device device, rl_device_info *info) {
    RL_TRY(rl_device_require(device));
    return rl_backend_of(device)->describe(device, info);
}

rl_status rl_device_sync(rl_device device) {
    RL_TRY(rl_device_require(device));
    return rl_backend_of(device)->sync(device);
}

rl_status rl_device_stream(rl_device device, void **stream) {
    RL_TRY(rl_device_require(device));
    const rl_backend *backend = rl_backend_of(device);
    RL_REQUIRE(backend->stream, "device %s has no stream", rl_device_text(device).text);
    return backend->stream(device, stream);
}

rl_status rl_memory_trim(rl_device device) {
    RL_TRY(rl_device_require(device));
    const rl_backend *backend = rl_backend_of(device);
    return backend->trim ? backend->trim(device) : RL_OK;
}
