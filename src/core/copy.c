/* Copies between any layouts, dtypes and devices. */
#include "core/tensor.h"

rl_status rl_tensor_convert(rl_tensor *out, const rl_tensor *tensor, rl_dtype dtype,
                            rl_device device) {
    RL_TEMPORARY(copy);
    RL_TRY(rl_tensor_empty(&copy, tensor->ndim, tensor->shape, dtype, device));
    RL_TRY(rl_tensor_copy(&copy, tensor));
    rl_tensor_alias(out, &copy);
    return RL_OK;
}

static rl_status copy_through(const rl_tensor *to, const rl_tensor *from, rl_device device) {
    RL_TEMPORARY(dense);
    RL_TRY(rl_tensor_convert(&dense, from, from->dtype, device));
    return rl_tensor_copy(to, &dense);
}

/* Only dense bytes cross between devices, and only to or from the CPU. */
static rl_status transfer(const rl_tensor *to, const rl_tensor *from) {
    if (!rl_tensor_is_contiguous(from))
        return copy_through(to, from, from->device);
    if (to->device != RL_CPU && from->device != RL_CPU)
        return copy_through(to, from, RL_CPU);
    const int64_t count = rl_tensor_numel(from), bytes = count * rl_size_of(from->dtype);
    if (!rl_tensor_is_contiguous(to) || to->dtype != from->dtype || rl_tensor_numel(to) != count)
        return copy_through(to, from, to->device);
    if (to->device == RL_CPU)
        return rl_backend_of(from->device)->download(from->device, to->data, from->data, bytes);
    return rl_backend_of(to->device)->upload(to->device, to->data, from->data, bytes);
}

rl_status rl_tensor_copy(const rl_tensor *to, const rl_tensor *from) {
    RL_TRY(rl_tensor_use(from, "the source"));
    RL_TRY(rl_tensor_use_as_output(to, "the destination", to ? to->device : RL_CPU));
    RL_TEMPORARY(source);
    RL_TRY(rl_tensor_expand(&source, from, to->ndim, to->shape));
    const int64_t count = rl_tensor_numel(to);
    if (count == 0)
        return RL_OK;
    if (to->device != from->device)
        return transfer(to, from);
    if (rl_tensors_overlap(to, from))
        return copy_through(to, from, from->device);

    const rl_kernels *kernels = rl_backend_of(to->device)->kernels;
    const rl_map job = rl_map_make(RL_OP_COPY, (const rl_tensor *[]){to, &source});
    if (job.kind == RL_MAP_MOVE && job.loop.ndim == 1 && job.loop.operand[0].strides[0] == 1 &&
        job.loop.operand[1].strides[0] == 1)
        return kernels->copy_bytes(to->device, to->data, from->data, count * rl_size_of(to->dtype));
    return kernels->map(&job);
}
