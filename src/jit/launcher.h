/* What the call of a user's host function needs to know of a GPU's stream. */
#ifndef RL_JIT_LAUNCHER_H
#define RL_JIT_LAUNCHER_H

#include "core/error.h"

/* Lets the function wait for the GPU, by opening the stopwatch's gate. False while a graph is
 * captured, when it cannot wait. */
bool rl_launcher_allow_wait(rl_device device);
/* Fails if the function did something that has ended the capture of a graph. */
rl_status rl_launcher_check_capture(rl_device device);

#define RL_LAUNCHER_MODES                                                                          \
    "which the graph of modes \"steady\" and \"graph\" cannot hold; take that out, or use mode "   \
    "\"cold\", \"warm\" or \"wall\""

#endif
