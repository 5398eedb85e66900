/* A GPU's clocks and tenants. */
#include "core/backend.h"

#ifdef ROPELAB_CUDA
#include "core/cuda.h"
#include "timing/nvml.h"

static rl_status read_state(rl_device device, rl_gpu_state *state) {
    rl_gpu_identity identity = {.has_context = rl_gpu_is_open(device)};
    RL_TRY_CUDA(cudaDeviceGetPCIBusId(identity.bus_id, sizeof identity.bus_id, device));
    struct cudaDeviceProp properties;
    RL_TRY_CUDA(cudaGetDeviceProperties(&properties, device));
    memcpy(identity.uuid, properties.uuid.bytes, sizeof identity.uuid);
    return rl_nvml_read(rl_nvml_load(), &identity, state);
}
#endif

rl_status rl_gpu_state_read(rl_device device, rl_gpu_state *state) {
    RL_REQUIRE(state, "the state is missing");
    *state = (rl_gpu_state){.clock_mhz = -1, .other_processes = -1};
    RL_TRY(rl_device_require(device));
#ifdef ROPELAB_CUDA
    if (device != RL_CPU)
        return read_state(device, state);
#endif
    return RL_FAIL(RL_ERROR_UNSUPPORTED, "only a GPU has this state");
}
