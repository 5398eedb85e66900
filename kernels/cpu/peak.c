#include "core/peak.h"
#include "cpu/kernels.h"

/* Ten vectors of eight: enough to hide an instruction's latency, and few enough for registers. */
enum { CHAINS = 80, STEPS = 100000 };

#if defined(__x86_64__) && defined(__GLIBC__)
__attribute__((target_clones("fma", "default")))
#endif
static float
multiply_add(float factor) {
    float sums[CHAINS], total = 0;
    for (int i = 0; i < CHAINS; i++)
        sums[i] = (float)i;
    for (int step = 0; step < STEPS; step++)
        for (int i = 0; i < CHAINS; i++)
            sums[i] = __builtin_fmaf(sums[i], factor, 1);
    for (int i = 0; i < CHAINS; i++)
        total += sums[i];
    return total;
}

rl_status rl_cpu_peak(double *flops) {
    const int threads = rl_cpu_threads_if(true);
#pragma omp parallel for num_threads(threads)
    for (int thread = 0; thread < threads; thread++) {
        volatile float opaque = 0.5f; /* so that the compiler can neither fold nor drop the work */
        opaque = multiply_add(opaque);
    }
    *flops = 2.0 * CHAINS * STEPS * threads;
    return RL_OK;
}
