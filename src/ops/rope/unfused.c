/* RoPE as eager PyTorch runs it: x * cos + rotate_half(x) * sin, an operation at a time, each
 * writing a temporary in the tensor's dtype. Backward is the chain that autograd derives. */
#include "ops/rope/call.h"

typedef struct chain {
    rl_rope_slice slice;
    const int32_t *run_ends;
    int32_t layout;
    const rl_tensor *input; /* in the user's layout, which temporaries follow */
    const rl_tensor *cos, *sin;
} chain;

/* Views here borrow the storage of a tensor that outlives them. */
static rl_tensor channels(const rl_tensor *tensor, int64_t first, int64_t count, int64_t step) {
    rl_tensor view = *tensor;
    if (count > 0)
        view.data = (char *)view.data + first * view.strides[RL_CHANNEL] * rl_size_of(view.dtype);
    view.shape[RL_CHANNEL] = count;
    view.strides[RL_CHANNEL] *= step;
    return view;
}

/* The first or the second channels of the pairs from `first` to before `end`. */
static rl_tensor half_of(const chain *chain, const rl_tensor *slice, int64_t first, int64_t end,
                         bool second) {
    return chain->slice.interleaved
               ? channels(slice, second, end, 2)
               : channels(slice, first + (second ? end : first), end - first, 1);
}

static rl_status allocate(const chain *chain, rl_tensor *out, int64_t width) {
    rl_tensor like = *chain->input;
    like.shape[like.ndim - 1] = width;
    RL_TRY(rl_tensor_empty(out, like.ndim, like.shape, like.dtype, like.device));
    *out = rl_rope_canonical(chain->layout, out);
    return RL_OK;
}

static rl_status compute(const chain *chain, rl_tensor *out, rl_op op, const rl_tensor *a,
                         const rl_tensor *b) {
    RL_TRY(allocate(chain, out, a->shape[RL_CHANNEL]));
    return rl_tensor_map(out, op, a, b);
}

/* cat(-v, u), or its transpose cat(v, -u), for each run of pairs. */
static rl_status rotate_half(const chain *chain, rl_tensor *out, const rl_tensor *slice,
                             bool transposed) {
    RL_TRY(allocate(chain, out, slice->shape[RL_CHANNEL]));
    for (int32_t run = 0, first = 0; first < chain->slice.pairs; first = chain->run_ends[run++]) {
        const int32_t end = chain->run_ends[run];
        const rl_tensor negated_half = half_of(chain, slice, first, end, !transposed);
        const rl_tensor kept_half = half_of(chain, slice, first, end, transposed);
        const rl_tensor negated_place = half_of(chain, out, first, end, transposed);
        const rl_tensor kept_place = half_of(chain, out, first, end, !transposed);
        RL_TEMPORARY(negated);
        RL_TRY(compute(chain, &negated, RL_OP_NEG, &negated_half, NULL));
        RL_TRY(rl_tensor_copy(&negated_place, &negated));
        RL_TRY(rl_tensor_copy(&kept_place, &kept_half));
    }
    return RL_OK;
}

static rl_status sine_term(const chain *chain, rl_tensor *out, const rl_tensor *slice,
                           bool backward) {
    RL_TEMPORARY(step);
    if (backward) {
        RL_TRY(compute(chain, &step, RL_OP_MUL, slice, chain->sin));
        return rotate_half(chain, out, &step, true);
    }
    RL_TRY(rotate_half(chain, &step, slice, false));
    return compute(chain, out, RL_OP_MUL, &step, chain->sin);
}

static rl_status copy_channels(const rl_tensor *y, const rl_tensor *x, int64_t first,
                               int64_t count) {
    const rl_tensor to = channels(y, first, count, 1), from = channels(x, first, count, 1);
    return rl_tensor_copy(&to, &from);
}

static rl_status run_chain(const chain *chain, const rl_rope_call *call, const rl_tensor *output) {
    const rl_tensor x = rl_rope_canonical(chain->layout, chain->input);
    const rl_tensor y = rl_rope_canonical(chain->layout, output);
    const int64_t first = chain->slice.offset, width = 2 * (int64_t)chain->slice.pairs;
    const rl_tensor x_slice = channels(&x, first, width, 1),
                    y_slice = channels(&y, first, width, 1);
    RL_TEMPORARY(with_cos);
    RL_TEMPORARY(with_sin);
    RL_TRY(compute(chain, &with_cos, RL_OP_MUL, &x_slice, chain->cos));
    RL_TRY(sine_term(chain, &with_sin, &x_slice, call->backward));
    if (width == chain->slice.head_dim || call->inplace)
        return rl_tensor_map(&y_slice, RL_OP_ADD, &with_cos, &with_sin);

    RL_TEMPORARY(rotated);
    RL_TRY(compute(chain, &rotated, RL_OP_ADD, &with_cos, &with_sin));
    RL_TRY(rl_tensor_copy(&y_slice, &rotated));
    RL_TRY(copy_channels(&y, &x, 0, first));
    return copy_channels(&y, &x, first + width, chain->slice.head_dim - first - width);
}

rl_status rl_rope_unfused(const rl_rope *rope, const rl_rope_call *call,
                          const rl_rope_problem *problem) {
    const int32_t batch = rl_sequences_share_angles(problem) ? 1 : problem->batch;
    const int32_t heads = (int32_t)rl_max(rope->matrix_heads, 1);
    const int64_t shape[] = {batch, problem->seq, heads, 2 * (int64_t)rope->slice.pairs};
    RL_TEMPORARY(cos);
    RL_TEMPORARY(sin);
    RL_TRY(rl_tensor_empty(&cos, RL_ROPE_DIMS, shape, problem->dtype, problem->device));
    RL_TRY(rl_tensor_empty(&sin, RL_ROPE_DIMS, shape, problem->dtype, problem->device));
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && call->x[i]; i++) {
        const rl_rope_tables tables = {cos.data, sin.data, batch, heads, i == 1};
        if (i == 0 || problem->uses & RL_USES_XPOS)
            RL_TRY(rl_rope_kernels_of(problem->device)->tables(problem, &tables));
        const chain chain = {rope->slice, problem->axes.run_ends, rope->layout, call->x[i], &cos,
                             &sin};
        if (rl_tensor_numel(call->x[i]) > 0)
            RL_TRY(run_chain(&chain, call, call->inplace ? call->x[i] : call->y[i]));
    }
    return RL_OK;
}
