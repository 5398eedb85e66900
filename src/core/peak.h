/* Arithmetic that touches no memory, whose time gives a roofline its ceiling. */
#ifndef RL_CORE_PEAK_H
#define RL_CORE_PEAK_H

#include "core/error.h"

RL_BEGIN_C

/* Each issues a fixed amount of f32 multiply-adds, or with `matrix` of f16 matrix products, and
 * says how many operations that is. */
rl_status rl_cpu_peak(double *flops);
rl_status rl_cuda_peak(rl_device device, bool matrix, double *flops);

RL_END_C

#endif
