#include "timing/nvml.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

enum { MULTIPROCESSOR_CLOCK = 1, MIG_ENABLED = 1 };
/* Bits of the reasons for a lowered clock: the software cap and the hardware brake; the general
 * hardware slowdown, and the software and hardware thermal ones. */
enum { POWER_REASONS = 0x04 | 0x80, HEAT_REASONS = 0x08 | 0x20 | 0x40 };

static rl_nvml loaded;

static void *either_symbol(void *library, const char *newer, const char *older) {
    void *symbol = dlsym(library, newer);
    return symbol ? symbol : dlsym(library, older);
}

static void load(void) {
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    int (*init)(void) = library ? dlsym(library, "nvmlInit_v2") : NULL;
    if (!init || init() != RL_NVML_OK)
        return;
    loaded.find = dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2");
    loaded.find_by_uuid = dlsym(library, "nvmlDeviceGetHandleByUUID");
    loaded.driver = dlsym(library, "nvmlSystemGetDriverVersion");
    loaded.clock = dlsym(library, "nvmlDeviceGetClockInfo");
    loaded.reasons = either_symbol(library, "nvmlDeviceGetCurrentClocksEventReasons",
                                   "nvmlDeviceGetCurrentClocksThrottleReasons");
    loaded.mig_mode = dlsym(library, "nvmlDeviceGetMigMode");
    loaded.processes = either_symbol(library, "nvmlDeviceGetComputeRunningProcesses_v3",
                                     "nvmlDeviceGetComputeRunningProcesses_v2");
}

const rl_nvml *rl_nvml_load(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return &loaded;
}

/* Under MIG a card's processes are those of all its instances, which share nothing with this one.
 */
static bool find_instance(const rl_nvml *nvml, const rl_gpu_identity *identity, void **gpu) {
    unsigned current, pending;
    if (!nvml->mig_mode || nvml->mig_mode(*gpu, &current, &pending) != RL_NVML_OK ||
        current != MIG_ENABLED)
        return true;
    char name[48] = "MIG";
    for (size_t i = 0; i < sizeof identity->uuid; i++) {
        const bool starts_group = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
        const size_t length = strlen(name);
        snprintf(name + length, sizeof name - length, "%s%02x", starts_group ? "-" : "",
                 identity->uuid[i]);
    }
    return nvml->find_by_uuid && nvml->find_by_uuid(name, gpu) == RL_NVML_OK;
}

/* Only the count is asked for, since the size of a list's entries differs between drivers. NVML's
 * process ids may be another namespace's, so this process is counted off, not matched. */
static int32_t count_other_processes(const rl_nvml *nvml, const rl_gpu_identity *identity,
                                     void *gpu) {
    unsigned count = 0;
    if (!nvml->processes || !find_instance(nvml, identity, &gpu))
        return -1;
    const int status = nvml->processes(gpu, &count, NULL);
    if (status != RL_NVML_OK && status != RL_NVML_BUFFER_TOO_SMALL)
        return -1;
    /* A count that lacks even this process is being withheld. */
    return (int32_t)count - (identity->has_context ? 1 : 0);
}

rl_status rl_nvml_read(const rl_nvml *nvml, const rl_gpu_identity *identity, rl_gpu_state *state) {
    if (!nvml->find)
        return RL_FAIL(RL_ERROR_UNSUPPORTED, "NVML (libnvidia-ml.so.1) cannot be loaded");
    void *gpu;
    if (nvml->find(identity->bus_id, &gpu) != RL_NVML_OK)
        return RL_FAIL(RL_ERROR_UNSUPPORTED, "NVML does not know the GPU at %s", identity->bus_id);

    if (!nvml->driver || nvml->driver(state->driver, sizeof state->driver) != RL_NVML_OK)
        state->driver[0] = '\0';
    unsigned mhz;
    if (nvml->clock && nvml->clock(gpu, MULTIPROCESSOR_CLOCK, &mhz) == RL_NVML_OK)
        state->clock_mhz = (int32_t)mhz;
    unsigned long long reasons;
    if (nvml->reasons && nvml->reasons(gpu, &reasons) == RL_NVML_OK) {
        state->power_limited = reasons & POWER_REASONS;
        state->heat_limited = reasons & HEAT_REASONS;
    }
    state->other_processes = count_other_processes(nvml, identity, gpu);
    return RL_OK;
}
