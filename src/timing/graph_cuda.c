/* Capturing and replaying CUDA graphs. */
#include "core/cuda.h"
#include "core/pool.h"

#include <stdlib.h>

struct rl_graph {
    rl_device device;
    cudaStream_t stream;
    cudaGraphExec_t executable;
    size_t nodes;
    rl_pins pins;
};

static _Thread_local rl_graph *capturing;

rl_status rl_graph_begin(rl_device device) {
    RL_REQUIRE(device != RL_CPU, "a graph needs a GPU");
    RL_TRY(rl_device_require(device));
    RL_REQUIRE(!capturing, "a graph is already being captured");
    RL_ENTER_GPU(gpu, device);
    RL_REQUIRE(!gpu->stopwatch_running, "a graph cannot be captured while the stopwatch runs");
    rl_graph *graph = malloc(sizeof *graph);
    if (!graph)
        return RL_FAIL(RL_ERROR_MEMORY, "out of memory on cpu");
    *graph = (rl_graph){.device = device, .stream = gpu->stream};

    rl_status status = rl_pool_begin_capture(device, &graph->pins);
    /* Relaxed, so that the pool may ask the driver for a temporary. */
    if (status == RL_OK)
        status = rl_cuda_status(cudaStreamBeginCapture(gpu->stream, cudaStreamCaptureModeRelaxed));
    if (status != RL_OK) {
        rl_pool_end_capture();
        free(graph);
        return status;
    }
    capturing = graph;
    return RL_OK;
}

static rl_status instantiate(rl_graph *graph, cudaGraph_t captured) {
    if (graph->pins.incomplete)
        return RL_FAIL(RL_ERROR_MEMORY, "out of memory on cpu");
    RL_TRY_CUDA(cudaGraphGetNodes(captured, NULL, &graph->nodes));
    RL_TRY_CUDA(cudaGraphInstantiateWithFlags(&graph->executable, captured, 0));
    /* Otherwise the first replay would pay for the upload. */
    return rl_cuda_status(cudaGraphUpload(graph->executable, graph->stream));
}

rl_status rl_graph_end(rl_graph **out) {
    RL_REQUIRE(capturing, "no graph is being captured");
    rl_graph *graph = capturing;
    capturing = NULL;
    rl_pool_end_capture();
    RL_ENTER_GPU(gpu, graph->device);
    cudaGraph_t captured = NULL;
    rl_status status = rl_cuda_status(cudaStreamEndCapture(graph->stream, &captured));
    if (status == RL_OK && out)
        status = instantiate(graph, captured);
    if (captured)
        cudaGraphDestroy(captured);
    if (status == RL_OK && out)
        *out = graph;
    else
        rl_graph_destroy(graph);
    return status;
}

rl_status rl_graph_launch(const rl_graph *graph) {
    RL_REQUIRE(graph, "the graph is missing");
    RL_ENTER_GPU(gpu, graph->device);
    return rl_cuda_status(cudaGraphLaunch(graph->executable, gpu->stream));
}

int64_t rl_graph_node_count(const rl_graph *graph) {
    return graph ? (int64_t)graph->nodes : 0;
}

static rl_status destroy_executable(const rl_graph *graph) {
    RL_ENTER_GPU(gpu, graph->device);
    cudaGraphExecDestroy(graph->executable);
    return RL_OK;
}

void rl_graph_destroy(rl_graph *graph) {
    if (!graph || !rl_gpu_is_open(graph->device)) /* a forked child leaves its parent's alone */
        return;
    if (graph->executable)
        destroy_executable(graph);
    rl_pool_unpin(&graph->pins);
    free(graph);
}
