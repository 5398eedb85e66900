/* What the library may assume of the process that it is in. */
#ifndef RL_CORE_PROCESS_H
#define RL_CORE_PROCESS_H

#include "core/portable.h"

#include <stdbool.h>

RL_BEGIN_C

/* For the executable, which is nobody's guest: no other code starts OpenMP's threads there, and
 * its scripts rely on finding the last GPU that they used current. */
void rl_process_claim(void);
bool rl_process_is_claimed(void);

/* The most threads that a CPU kernel takes by default. */
int rl_cpu_default_threads(void);
/* How many of the threads that it wants a parallel region may have. Every region asks. */
int rl_cpu_grant_threads(int wanted);

RL_END_C

static inline int rl_cpu_threads_if(bool worthwhile) {
    return worthwhile ? rl_cpu_grant_threads(rl_cpu_default_threads()) : 1;
}

#endif
