/* Counting a GPU's other processes, against a made-up NVML. */
#include "timing/nvml.h"

#include <assert.h>

/* A handle is the address of its count of processes. */
static unsigned on_card = 7, on_instance = 2, mig;

static int find(const char *bus_id, void **gpu) {
    *gpu = &on_card;
    return strcmp(bus_id, "0000:01:00.0") != 0;
}

static int find_by_uuid(const char *uuid, void **gpu) {
    *gpu = &on_instance;
    return strcmp(uuid, "MIG-00010203-0405-0607-0809-0a0b0c0d0eff") != 0;
}

static int mig_mode(void *gpu, unsigned *current, unsigned *pending) {
    assert(gpu == &on_card);
    *current = *pending = mig;
    return RL_NVML_OK;
}

static int processes(void *gpu, unsigned *count, void *list) {
    assert(*count == 0 && !list);
    *count = *(unsigned *)gpu;
    return *count ? RL_NVML_BUFFER_TOO_SMALL : RL_NVML_OK;
}

static int32_t others(const rl_gpu_identity *identity) {
    const rl_nvml nvml = {
        .find = find, .find_by_uuid = find_by_uuid, .mig_mode = mig_mode, .processes = processes};
    rl_gpu_state state = {0};
    const rl_status status = rl_nvml_read(&nvml, identity, &state);
    assert(status == RL_OK);
    return state.other_processes;
}

int main(void) {
    rl_gpu_identity identity = {
        "0000:01:00.0", {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 255}, true};
    assert(others(&identity) == 6);
    mig = 1;
    assert(others(&identity) == 1);
    on_instance = 0; /* withheld */
    assert(others(&identity) == -1);
    on_instance = 1;
    assert(others(&identity) == 0);
    identity.uuid[0] = 9; /* an instance that NVML cannot find */
    assert(others(&identity) == -1);
    return 0;
}
