#include "core/loop.h"

#include "core/tensor.h"

static bool continues_last_dim(const rl_loop *loop, int32_t count, const rl_tensor *const *tensors,
                               int32_t dim) {
    const int32_t last = loop->ndim - 1;
    for (int32_t i = 0; i < count; i++)
        if (tensors[i]->strides[dim] != loop->operand[i].strides[last] * loop->shape[last])
            return false;
    return true;
}

rl_loop rl_loop_over(rl_loop_order order, int32_t count, const rl_tensor *const *tensors) {
    const rl_tensor *a = tensors[0];
    rl_loop loop = {.count = rl_tensor_numel(a), .shape = {1}, .device = a->device};
    for (int32_t i = 0; i < count; i++)
        loop.operand[i] = (rl_loop_operand){tensors[i]->data, {1}, tensors[i]->dtype};

    int32_t dims[RL_MAX_DIMS];
    for (int32_t i = 0; i < a->ndim; i++)
        dims[i] = a->ndim - 1 - i;
    if (order == RL_MEMORY_ORDER)
        rl_sort_dims(dims, a->ndim, a->strides);

    for (int32_t n = 0; n < a->ndim; n++) {
        const int32_t dim = dims[n];
        if (a->shape[dim] == 1)
            continue;
        if (loop.ndim > 0 && continues_last_dim(&loop, count, tensors, dim)) {
            loop.shape[loop.ndim - 1] *= a->shape[dim];
            continue;
        }
        loop.shape[loop.ndim] = a->shape[dim];
        for (int32_t i = 0; i < count; i++)
            loop.operand[i].strides[loop.ndim] = tensors[i]->strides[dim];
        loop.ndim++;
    }
    loop.ndim = loop.ndim ? loop.ndim : 1;
    for (int32_t i = count; i < RL_LOOP_OPERANDS; i++)
        loop.operand[i] = loop.operand[count - 1];
    return loop;
}

rl_loop rl_loop_make(rl_loop_order order, const rl_tensor *a, const rl_tensor *b,
                     const rl_tensor *c) {
    return rl_loop_over(order, c ? 3 : b ? 2 : 1, (const rl_tensor *[]){a, b, c});
}
