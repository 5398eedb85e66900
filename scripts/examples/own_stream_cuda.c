/* Rotates GPU memory that the program owns, on the program's own stream, and checks the answer. */
#include <cuda_runtime_api.h>
#include <math.h>
#include <ropelab.h>
#include <stdio.h>
#include <stdlib.h>

enum { SEQ = 64, HEADS = 4, DIM = 128, PAIRS = DIM / 2, COUNT = SEQ * HEADS * DIM, OFFSET = 1000 };
static const double BASE = 10000;

static void stop(const char *message) {
    fprintf(stderr, "own_stream: %s\n", message);
    exit(EXIT_FAILURE);
}

static void check_cuda(cudaError_t error) {
    if (error != cudaSuccess)
        stop(cudaGetErrorString(error));
}

static void check(rl_status status) {
    if (status != RL_OK)
        stop(rl_last_error());
}

static int count_mismatches(const float *x, const float *y) {
    int mismatches = 0;
    for (int row = 0; row < SEQ * HEADS; row++) {
        const int position = OFFSET + row / HEADS;
        for (int pair = 0; pair < PAIRS; pair++) {
            const double angle = position * pow(BASE, -2.0 * pair / DIM);
            const int u = row * DIM + pair, v = u + PAIRS;
            mismatches += !(fabs(y[u] - (x[u] * cos(angle) - x[v] * sin(angle))) < 1e-5);
            mismatches += !(fabs(y[v] - (x[v] * cos(angle) + x[u] * sin(angle))) < 1e-5);
        }
    }
    return mismatches;
}

int main(void) {
    static float x[COUNT], y[COUNT];
    for (int i = 0; i < COUNT; i++)
        x[i] = sinf((float)i);

    const rl_device gpu = 0;
    void *memory;
    cudaStream_t stream;
    check_cuda(cudaSetDevice(gpu));
    check_cuda(cudaMalloc(&memory, sizeof x));
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));

    rl_rope *rope;
    rl_tensor q;
    const int64_t shape[] = {1, SEQ, HEADS, DIM};
    check(rl_rope_create(&rope, &(rl_rope_options){.head_dim = DIM, .base = BASE}));
    check(rl_tensor_wrap(&q, memory, 4, shape, NULL, RL_F32, gpu));

    const rl_rope_call call = {.x = {&q}, .inplace = true, .offset = OFFSET, .stream = stream};
    check_cuda(cudaMemcpyAsync(memory, x, sizeof x, cudaMemcpyHostToDevice, stream));
    check(rl_rope_apply(rope, &call));
    check_cuda(cudaMemcpyAsync(y, memory, sizeof y, cudaMemcpyDeviceToHost, stream));
    check_cuda(cudaStreamSynchronize(stream));

    rl_rope_destroy(rope);
    check_cuda(cudaStreamDestroy(stream));
    check_cuda(cudaFree(memory));

    const int mismatches = count_mismatches(x, y);
    printf("%d of %d values are right\n", COUNT - mismatches, COUNT);
    return mismatches == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
