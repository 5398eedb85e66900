/* The stopwatch and graphs in a build that has no CUDA: each says so. */
#include "core/error.h"

#ifndef ROPELAB_CUDA
static rl_status needs_gpu(void) {
    return RL_FAIL(RL_ERROR_UNSUPPORTED, "this needs a GPU, and the build has no CUDA");
}

rl_status rl_stopwatch_start(rl_device device) {
    (void)device;
    return needs_gpu();
}

rl_status rl_stopwatch_stop(rl_device device, rl_lap *lap) {
    (void)device, (void)lap;
    return needs_gpu();
}

rl_status rl_graph_begin(rl_device device) {
    (void)device;
    return needs_gpu();
}

rl_status rl_graph_end(rl_graph **out) {
    (void)out;
    return needs_gpu();
}

rl_status rl_graph_launch(const rl_graph *graph) {
    (void)graph;
    return needs_gpu();
}

int64_t rl_graph_node_count(const rl_graph *graph) {
    (void)graph;
    return 0;
}

void rl_graph_destroy(rl_graph *graph) {
    (void)graph;
}
#endif
