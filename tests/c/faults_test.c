/* Which of CUDA's errors spoil the process. It needs no GPU. */
#ifdef ROPELAB_CUDA
#include "core/cuda.h"
#endif

#include <assert.h>

int main(void) {
#ifdef ROPELAB_CUDA
    const int sticky[] = {214, 220, 226, 700, 702, 710, 714, 715,
                          716, 717, 718, 719, 721, 810, 911};
    for (size_t i = 0; i < sizeof sticky / sizeof *sticky; i++)
        assert(rl_cuda_status((cudaError_t)sticky[i]) == RL_ERROR_FAULT);
    assert(rl_cuda_status(cudaErrorLaunchOutOfResources) == RL_ERROR_DEVICE);
    assert(rl_cuda_status(cudaErrorCooperativeLaunchTooLarge) == RL_ERROR_DEVICE);
    assert(rl_cuda_status(cudaErrorInitializationError) == RL_ERROR_UNSUPPORTED);
    assert(strstr(rl_last_error(), "forked"));
#endif
    return 0;
}
