/* Checks a launch's arguments. It calls no CUDA, so it can be tested without a GPU. */
#ifndef RL_JIT_ARGUMENTS_H
#define RL_JIT_ARGUMENTS_H

#include "core/error.h"

typedef struct rl_packed_arguments {
    void *pointers[RL_MAX_ARGUMENTS]; /* to each parameter's bytes, as the driver takes them */
    uint16_t narrowed[RL_MAX_ARGUMENTS];
} rl_packed_arguments;

rl_status rl_arguments_pack(rl_packed_arguments *out, const rl_kernel_call *call, rl_device device);

#endif
