/* lua/ropelab/timing/limits.lua declares this call for the FFI. */
#include "core/peak.h"
#include "core/backend.h"
#include "host/host.h"

RL_EXPORTED rl_status rl_host_peak(rl_device device, bool matrix, double *flops) {
    RL_TRY(rl_device_require(device));
    RL_REQUIRE(device != RL_CPU || !matrix, "only a GPU has matrix instructions");
    return RL_FOR_DEVICE(device, rl_cpu_peak(flops), rl_cuda_peak(device, matrix, flops));
}
