/* The functions of the CUDA driver. They are looked up, so that nothing links against libcuda. */
#ifndef RL_CORE_DRIVER_H
#define RL_CORE_DRIVER_H

#include "core/error.h"

#include <cuda.h>

#define RL_DRIVER_FUNCTIONS(X)                                                                     \
    X(DeviceGet)                                                                                   \
    X(DevicePrimaryCtxRetain)                                                                      \
    X(CtxGetCurrent)                                                                               \
    X(CtxPushCurrent)                                                                              \
    X(CtxPopCurrent)                                                                               \
    X(ModuleLoadData)                                                                              \
    X(ModuleUnload)                                                                                \
    X(ModuleGetFunction)                                                                           \
    X(ModuleGetGlobal)                                                                             \
    X(MemcpyDtoDAsync)                                                                             \
    X(FuncGetAttribute)                                                                            \
    X(FuncSetAttribute)                                                                            \
    X(LaunchKernel)                                                                                \
    X(LaunchKernelEx)                                                                              \
    X(TensorMapEncodeTiled)                                                                        \
    X(OccupancyMaxActiveBlocksPerMultiprocessor)

typedef struct rl_driver_functions {
#define DECLARE(name) __typeof__(cu##name) *name;
    RL_DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE
} rl_driver_functions;

/* Filled in once any GPU has been entered. */
extern rl_driver_functions rl_driver;

rl_status rl_driver_open(void);
rl_status rl_driver_status(CUresult result);

#define RL_TRY_DRIVER(call) RL_TRY(rl_driver_status(rl_driver.call))

#endif
