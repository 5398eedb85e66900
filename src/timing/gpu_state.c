/* A GPU's clocks and tenants, from NVML. The library comes with the driver, so it is loaded on
 * first use and its few declarations are given here. */
#include "core/backend.h"

#ifdef ROPELAB_CUDA
#include "core/cuda.h"

#include <dlfcn.h>
#include <pthread.h>

enum { NVML_OK = 0, NVML_BUFFER_TOO_SMALL = 7, NVML_MULTIPROCESSOR_CLOCK = 1 };
/* Bits of the reasons for a lowered clock: the software cap and the hardware brake; the general
 * hardware slowdown, and the software and hardware thermal ones. */
enum { POWER_REASONS = 0x04 | 0x80, HEAT_REASONS = 0x08 | 0x20 | 0x40 };
enum { MAX_PROCESSES = 128 };

typedef struct nvml_process {
    unsigned pid;
    unsigned long long memory_bytes;
    unsigned gpu_instance, compute_instance;
} nvml_process;

/* Any but `find` may be missing from a driver. */
static struct {
    int (*find)(const char *bus_id, void **gpu);
    int (*driver)(char *text, unsigned size);
    int (*clock)(void *gpu, int kind, unsigned *mhz);
    int (*reasons)(void *gpu, unsigned long long *bits);
    int (*processes)(void *gpu, unsigned *count, nvml_process *list);
} nvml;

static void *either_symbol(void *library, const char *newer, const char *older) {
    void *symbol = dlsym(library, newer);
    return symbol ? symbol : dlsym(library, older);
}

static void load_nvml(void) {
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    int (*init)(void) = library ? dlsym(library, "nvmlInit_v2") : NULL;
    if (!init || init() != NVML_OK)
        return;
    nvml.find = dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2");
    nvml.driver = dlsym(library, "nvmlSystemGetDriverVersion");
    nvml.clock = dlsym(library, "nvmlDeviceGetClockInfo");
    nvml.reasons = either_symbol(library, "nvmlDeviceGetCurrentClocksEventReasons",
                                 "nvmlDeviceGetCurrentClocksThrottleReasons");
    nvml.processes = either_symbol(library, "nvmlDeviceGetComputeRunningProcesses_v3",
                                   "nvmlDeviceGetComputeRunningProcesses_v2");
}

/* NVML's process ids may be another namespace's, so this process is counted off, not matched. */
static int32_t count_other_processes(void *gpu, bool has_context) {
    nvml_process list[MAX_PROCESSES];
    unsigned count = MAX_PROCESSES;
    const int status = nvml.processes ? nvml.processes(gpu, &count, list) : -1;
    if (status != NVML_OK && status != NVML_BUFFER_TOO_SMALL)
        return -1;
    /* A list that lacks even this process is being withheld. */
    return (int32_t)count - (has_context ? 1 : 0);
}

static rl_status read_state(rl_device device, rl_gpu_state *state) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_nvml);
    if (!nvml.find)
        return RL_FAIL(RL_ERROR_UNSUPPORTED, "NVML (libnvidia-ml.so.1) cannot be loaded");

    /* CUDA and NVML number the GPUs differently. */
    char bus_id[32];
    RL_TRY_CUDA(cudaDeviceGetPCIBusId(bus_id, sizeof bus_id, device));
    void *gpu;
    if (nvml.find(bus_id, &gpu) != NVML_OK)
        return RL_FAIL(RL_ERROR_UNSUPPORTED, "NVML does not know the GPU at %s", bus_id);

    if (!nvml.driver || nvml.driver(state->driver, sizeof state->driver) != NVML_OK)
        state->driver[0] = '\0';
    unsigned mhz;
    if (nvml.clock && nvml.clock(gpu, NVML_MULTIPROCESSOR_CLOCK, &mhz) == NVML_OK)
        state->clock_mhz = (int32_t)mhz;
    unsigned long long reasons;
    if (nvml.reasons && nvml.reasons(gpu, &reasons) == NVML_OK) {
        state->power_limited = reasons & POWER_REASONS;
        state->heat_limited = reasons & HEAT_REASONS;
    }
    state->other_processes = count_other_processes(gpu, rl_gpu_is_open(device));
    return RL_OK;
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
