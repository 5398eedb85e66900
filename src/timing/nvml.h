/* The few functions of NVML that ropelab uses. The library comes with the driver, so it is loaded
 * on first use and its declarations are given here. */
#ifndef RL_TIMING_NVML_H
#define RL_TIMING_NVML_H

#include "core/error.h"

enum { RL_NVML_OK = 0, RL_NVML_BUFFER_TOO_SMALL = 7 };

/* Any but `find` may be missing from a driver. */
typedef struct rl_nvml {
    int (*find)(const char *bus_id, void **gpu);
    int (*find_by_uuid)(const char *uuid, void **gpu);
    int (*driver)(char *text, unsigned size);
    int (*clock)(void *gpu, int kind, unsigned *mhz);
    int (*reasons)(void *gpu, unsigned long long *bits);
    int (*mig_mode)(void *gpu, unsigned *current, unsigned *pending);
    int (*processes)(void *gpu, unsigned *count, void *list);
} rl_nvml;

/* CUDA and NVML number the GPUs differently. */
typedef struct rl_gpu_identity {
    char bus_id[32];
    unsigned char uuid[16]; /* under MIG, the instance's */
    bool has_context;       /* this process has one there */
} rl_gpu_identity;

/* `find` is NULL where there is no such library. */
const rl_nvml *rl_nvml_load(void);
/* Fills in what NVML knows, and leaves the rest. */
rl_status rl_nvml_read(const rl_nvml *nvml, const rl_gpu_identity *identity, rl_gpu_state *state);

#endif
