/* From a checked call to the kernels' description of it. */
#include "ops/prologue/call.h"

rl_tensor rl_cache_canonical(int32_t layout, const rl_tensor *cache) {
    if (cache->ndim == 4)
        return rl_rope_canonical(layout == RL_CACHE_NHD ? RL_LAYOUT_BSHD : RL_LAYOUT_BHSD, cache);
    rl_tensor wide = *cache;
    wide.ndim = 4;
    wide.shape[RL_CHANNEL] = cache->shape[2], wide.strides[RL_CHANNEL] = cache->strides[2];
    wide.shape[RL_HEAD] = 1;
    return rl_rope_canonical(RL_LAYOUT_BSHD, &wide);
}

rl_rope_call rl_prologue_rotation(const rl_prologue_call *call) {
    const rl_tensor *q = call->tensor[RL_PROLOGUE_Q].x, *k = call->tensor[RL_PROLOGUE_K].x;
    rl_rope_call rotation = *call->rotation;
    rotation.x[0] = q ? q : k, rotation.x[1] = q ? k : NULL;
    rotation.y[0] = rotation.y[1] = NULL;
    rotation.inplace = true;
    return rotation;
}

static rl_view view_of(const rl_tensor *canonical) {
    const int64_t *strides = canonical->strides;
    return (rl_view){
        canonical->data, {strides[0], strides[1], strides[2], strides[3]}, canonical->dtype};
}

static rl_view describe_rows(const rl_rope *rope, const rl_tensor *tensor) {
    if (!tensor)
        return (rl_view){0};
    const rl_tensor canonical = rl_rope_canonical(rope->layout, tensor);
    return view_of(&canonical);
}

static rl_sink describe_sink(rl_view view, const rl_prologue_output *output) {
    const rl_tensor *scales = output->scales;
    return (rl_sink){.view = view,
                     .is_scaled = scales || output->scale != 0,
                     .scale = (float)output->scale,
                     .scales = scales ? scales->data : NULL,
                     .scale_step = scales && rl_tensor_numel(scales) > 1 ? scales->strides[0] : 0};
}

static void describe_affine(rl_part *part, int32_t which, const rl_tensor *affine,
                            const rl_tensor *gradient) {
    if (!affine)
        return;
    const int64_t count = rl_tensor_numel(affine), step = affine->strides[affine->ndim - 1];
    const bool by_head = count > part->normed;
    const int64_t head_step = !by_head            ? 0
                              : affine->ndim == 2 ? affine->strides[0]
                                                  : part->normed * step;
    part->affine[which] = (rl_view){affine->data, {0, 0, head_step, step}, affine->dtype};
    if (gradient)
        part->gradient[which] = (rl_gradient){.data = gradient->data,
                                              .dtype = gradient->dtype,
                                              .by_head = by_head,
                                              .count = (int32_t)count};
}

static void describe_part(rl_part *part, const rl_rope *rope, const rl_norm *norm,
                          const rl_prologue_call *call, int32_t index) {
    const rl_prologue_tensor *given = &call->tensor[index];
    const rl_tensor *x = given->x;
    const bool rotates = index != RL_PROLOGUE_V;
    *part = (rl_part){.x = describe_rows(rope, x),
                      .dy = describe_rows(rope, given->dy),
                      .heads = (int32_t)rl_heads_of(rope, x),
                      .width = (int32_t)x->shape[x->ndim - 1],
                      .normed = (int32_t)rl_normed_channels(norm, index, x),
                      .first = rotates ? rope->slice.offset : 0,
                      .pairs = rotates ? rope->slice.pairs : 0,
                      .is_key = index == RL_PROLOGUE_K};
    if (part->normed)
        part->inverse_count = (float)(1.0 / part->normed / (norm->over ? part->heads : 1));
    describe_affine(part, RL_OF_WEIGHT, given->weight, given->dweight);
    describe_affine(part, RL_OF_BIAS, given->bias, given->dbias);
    part->sink[RL_TO_TENSOR] =
        describe_sink(describe_rows(rope, given->dx ? given->dx : given->y.tensor), &given->y);
    if (!given->cache.tensor)
        return;
    const rl_tensor pages = rl_cache_canonical(call->cache_layout, given->cache.tensor);
    part->sink[RL_TO_CACHE] = describe_sink(view_of(&pages), &given->cache);
    part->page_rows = rl_divider_make(rl_max(1, pages.shape[1]));
    part->slot_count = (uint32_t)(pages.shape[0] * pages.shape[1]);
    part->has_cache = true;
}

rl_status rl_prologue_describe(rl_prologue_problem *problem, const rl_rope *rope,
                               const rl_norm *norm, const rl_prologue_call *call) {
    const rl_rope_call rotation = rl_prologue_rotation(call);
    const rl_tensor x = rl_rope_canonical(
        rope->layout, rotation.x[0] ? rotation.x[0] : call->tensor[RL_PROLOGUE_V].x);
    const int64_t seq = x.shape[RL_SEQ];
    *problem = (rl_prologue_problem){.rope = {.backward = rotation.backward,
                                              .dtype = x.dtype,
                                              .device = x.device,
                                              .stream = rotation.stream},
                                     .tokens = (uint32_t)(x.shape[RL_BATCH] * seq),
                                     .seq = rl_divider_make(rl_max(1, seq))};
    if (norm) {
        problem->is_layer = norm->type == RL_NORM_LAYER;
        problem->over_token = norm->over == RL_NORM_OVER_TOKEN;
        problem->is_after = norm->order == RL_NORM_AFTER;
        problem->eps = (float)norm->eps;
        problem->weight_offset = (float)norm->weight_offset;
    }
    const rl_tensor *slots = call->slots;
    if (slots) {
        problem->slots = (rl_integers){slots->data, slots->strides[slots->ndim - 1], slots->dtype};
        problem->slots_batch_stride = slots->strides[0] * (slots->ndim == 2 ? 1 : seq);
    }
    for (int32_t index = 0; index < RL_PROLOGUE_TENSORS; index++)
        if (call->tensor[index].x && rl_tensor_numel(call->tensor[index].x) > 0)
            describe_part(&problem->part[problem->parts++], rope, norm, call, index);
    return rotation.x[0] ? rl_rope_describe(&problem->rope, rope, &rotation) : RL_OK;
}
