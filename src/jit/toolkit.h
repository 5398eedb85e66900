/* The functions of NVRTC, which is found at run time so that ropelab starts without it. */
#ifndef RL_JIT_TOOLKIT_H
#define RL_JIT_TOOLKIT_H

#include "core/error.h"

#include <nvrtc.h>

#define RL_NVRTC_FUNCTIONS(X)                                                                      \
    X(Version)                                                                                     \
    X(GetErrorString)                                                                              \
    X(CreateProgram)                                                                               \
    X(DestroyProgram)                                                                              \
    X(AddNameExpression)                                                                           \
    X(CompileProgram)                                                                              \
    X(GetLoweredName)                                                                              \
    X(GetProgramLogSize)                                                                           \
    X(GetProgramLog)                                                                               \
    X(GetPTXSize)                                                                                  \
    X(GetPTX)                                                                                      \
    X(GetCUBINSize)                                                                                \
    X(GetCUBIN)

typedef struct rl_nvrtc {
#define DECLARE(name) __typeof__(nvrtc##name) *name;
    RL_NVRTC_FUNCTIONS(DECLARE)
#undef DECLARE
} rl_nvrtc;

rl_status rl_nvrtc_open(const rl_nvrtc **out);

#endif
