/* The shapes, dtypes and devices of a prologue's tensors. */
#include "ops/prologue/call.h"

#define NAMES(x)                                                                                   \
    {x,          x "_weight",     x "_bias",        x "_out",                                      \
     x "_scale", x "_cache",      x "_cache_scale", "d" x "_out",                                  \
     "d" x,      "d" x "_weight", "d" x "_bias"}

const rl_part_names rl_prologue_names[RL_PROLOGUE_TENSORS] = {NAMES("q"), NAMES("k"), NAMES("v")};

static rl_status require_norm(const rl_norm *norm) {
    RL_REQUIRE_UNUSED(norm->reserved);
    RL_REQUIRE((uint32_t)(norm->type | norm->over | norm->order) <= 1,
               "the norm's type, over and order must each be 0 or 1");
    RL_REQUIRE(norm->dim >= 0 && norm->tensors < 1 << RL_PROLOGUE_TENSORS,
               "the norm's dim cannot be negative, and its tensors are Q, K and V");
    RL_REQUIRE(
        norm->eps >= 0 && norm->eps <= FLT_MAX && fabs(norm->weight_offset) <= FLT_MAX,
        "the norm needs an eps of at least 0 and a weight_offset within f32's range, got %g and %g",
        norm->eps, norm->weight_offset);
    return RL_OK;
}

static rl_status require_float(const rl_tensor *tensor, const char *name) {
    RL_REQUIRE(rl_fits_f32(tensor->dtype), "%s must have dtype f32, f16 or bf16, got %s", name,
               rl_dtype_name(tensor->dtype));
    return RL_OK;
}

static rl_status require_shape_of(const rl_tensor *tensor, const char *name, const rl_tensor *like,
                                  const char *like_name) {
    RL_REQUIRE(rl_tensor_has_shape(tensor, like->ndim, like->shape),
               "%s must have the shape of %s (%s), got %s", name, like_name,
               rl_tensor_text(like).text, rl_tensor_text(tensor).text);
    return RL_OK;
}

static rl_status require_input(const rl_rope *rope, const rl_tensor *x, int32_t index,
                               const rl_tensor *first, const char *first_name) {
    const char *name = rl_prologue_names[index].x;
    const int32_t ndim = rope->layout == RL_LAYOUT_THD ? 3 : 4;
    RL_TRY(rl_tensor_use_on(x, name, first->device));
    RL_TRY(require_float(x, name));
    RL_REQUIRE(x->dtype == first->dtype, "%s must have the dtype of %s (%s), got %s", name,
               first_name, rl_dtype_name(first->dtype), rl_dtype_name(x->dtype));
    RL_REQUIRE(x->ndim == ndim, "%s must have the %d dimensions of the plan's layout, got shape %s",
               name, ndim, rl_tensor_text(x).text);
    RL_REQUIRE(index == RL_PROLOGUE_V || x->shape[ndim - 1] == rope->slice.head_dim,
               "%s must have head_dim (%d) as its last dimension, got shape %s", name,
               rope->slice.head_dim, rl_tensor_text(x).text);
    const rl_tensor own = rl_rope_canonical(rope->layout, x);
    const rl_tensor other = rl_rope_canonical(rope->layout, first);
    RL_REQUIRE(own.shape[RL_BATCH] == other.shape[RL_BATCH] &&
                   own.shape[RL_SEQ] == other.shape[RL_SEQ],
               "%s and %s must have the same tokens, but have shapes %s and %s", first_name, name,
               rl_tensor_text(first).text, rl_tensor_text(x).text);
    RL_REQUIRE((double)own.shape[RL_BATCH] * (double)own.shape[RL_SEQ] < 0x1p30 &&
                   (double)own.shape[RL_HEAD] * (double)own.shape[RL_CHANNEL] < 0x1p30,
               "%s must have fewer than 2^30 tokens, and values in a token, got shape %s", name,
               rl_tensor_text(x).text);
    return RL_OK;
}

static rl_status require_affine(const rl_tensor *affine, const char *name, rl_device device,
                                long long heads, long long normed) {
    if (!affine)
        return RL_OK;
    RL_REQUIRE(normed > 0, "%s was given, but that tensor is not normed", name);
    RL_TRY(rl_tensor_use_on(affine, name, device));
    RL_TRY(require_float(affine, name));
    const int64_t *shape = affine->shape;
    RL_REQUIRE(affine->ndim == 1 ? shape[0] == normed || shape[0] == heads * normed
                                 : affine->ndim == 2 && shape[0] == heads && shape[1] == normed,
               "%s must have shape [%lld], [%lld, %lld] or [%lld], got %s", name, normed, heads,
               normed, heads * normed, rl_tensor_text(affine).text);
    return RL_OK;
}

static rl_status require_output(const rl_prologue_output *output, const char *name,
                                const char *scale_name, rl_device device, long long heads) {
    const rl_tensor *tensor = output->tensor, *scales = output->scales;
    if (!tensor) {
        RL_REQUIRE(output->scale == 0 && !scales, "%s was given, but there is no %s", scale_name,
                   name);
        return RL_OK;
    }
    RL_TRY(rl_tensor_use_as_output(tensor, name, device));
    RL_REQUIRE(rl_fits_f32(tensor->dtype) || tensor->dtype == RL_F8E4M3 ||
                   tensor->dtype == RL_F8E5M2,
               "%s must have dtype f32, f16, bf16, f8e4m3 or f8e5m2, got %s", name,
               rl_dtype_name(tensor->dtype));
    RL_REQUIRE(output->scale == 0 ||
                   (output->scale >= FLT_MIN && output->scale <= FLT_MAX && !scales),
               "%s must be one positive number within f32's range, or a tensor, got %g", scale_name,
               output->scale);
    if (!scales)
        return RL_OK;
    RL_TRY(rl_tensor_use_on(scales, scale_name, device));
    RL_REQUIRE(scales->dtype == RL_F32, "%s must have dtype f32, got %s", scale_name,
               rl_dtype_name(scales->dtype));
    RL_REQUIRE(rl_tensor_numel(scales) == 1 || (scales->ndim == 1 && scales->shape[0] == heads),
               "%s must have one value, or shape [%lld] for one a head, got %s", scale_name, heads,
               rl_tensor_text(scales).text);
    return RL_OK;
}

static rl_status require_cache(const rl_tensor *cache, const char *name, int32_t layout,
                               long long heads, long long width) {
    const bool has_dims = cache->ndim == 4 || (cache->ndim == 3 && heads == 1);
    const rl_tensor pages = has_dims ? rl_cache_canonical(layout, cache) : *cache;
    if (!has_dims || pages.shape[RL_HEAD] != heads || pages.shape[RL_CHANNEL] != width)
        return RL_FAIL(RL_ERROR_ARGUMENT,
                       layout == RL_CACHE_NHD
                           ? "%s must have shape [pages, rows, %lld, %lld], got %s"
                           : "%s must have shape [pages, %lld, rows, %lld], got %s",
                       name, heads, width, rl_tensor_text(cache).text);
    RL_REQUIRE((double)pages.shape[0] * (double)pages.shape[1] <= INT32_MAX,
               "%s must have fewer than 2^31 slots, got shape %s", name,
               rl_tensor_text(cache).text);
    return RL_OK;
}

static rl_status require_forward(const rl_prologue_call *call, int32_t index, long long heads) {
    const rl_prologue_tensor *part = &call->tensor[index];
    const rl_part_names *names = &rl_prologue_names[index];
    const rl_tensor *x = part->x;
    RL_REQUIRE(!part->dy && !part->dx && !part->dweight && !part->dbias,
               "forward takes no gradients, but %s has some", names->x);
    RL_REQUIRE(part->y.tensor || part->cache.tensor, "%s needs an output or a cache", names->x);
    RL_TRY(require_output(&part->y, names->y, names->y_scale, x->device, heads));
    RL_TRY(require_output(&part->cache, names->cache, names->cache_scale, x->device, heads));
    if (part->y.tensor)
        RL_TRY(require_shape_of(part->y.tensor, names->y, x, names->x));
    if (!part->cache.tensor)
        return RL_OK;
    RL_REQUIRE(call->slots, "%s needs slots", names->cache);
    return require_cache(part->cache.tensor, names->cache, call->cache_layout, heads,
                         x->shape[x->ndim - 1]);
}

static rl_status require_gradient(const rl_tensor *gradient, const char *name,
                                  const rl_tensor *affine, const char *affine_name) {
    if (!gradient)
        return RL_OK;
    RL_REQUIRE(affine, "%s needs %s", name, affine_name);
    RL_TRY(rl_tensor_use_as_output(gradient, name, affine->device));
    RL_TRY(require_float(gradient, name));
    RL_REQUIRE(rl_tensor_is_contiguous(gradient), "%s must be contiguous", name);
    return require_shape_of(gradient, name, affine, affine_name);
}

static rl_status require_backward(const rl_prologue_tensor *part, const rl_part_names *names) {
    const rl_tensor *x = part->x;
    RL_REQUIRE(!part->y.tensor && !part->y.scales && part->y.scale == 0 && !part->cache.tensor,
               "backward is that of the norm and RoPE, so %s can have no output, scale or cache",
               names->x);
    RL_TRY(rl_tensor_use_on(part->dy, names->dy, x->device));
    RL_TRY(rl_tensor_use_as_output(part->dx, names->dx, x->device));
    RL_TRY(require_shape_of(part->dy, names->dy, x, names->x));
    RL_TRY(require_shape_of(part->dx, names->dx, x, names->x));
    RL_REQUIRE(part->dy->dtype == x->dtype && part->dx->dtype == x->dtype,
               "%s and %s must have the dtype of %s (%s), got %s and %s", names->dy, names->dx,
               names->x, rl_dtype_name(x->dtype), rl_dtype_name(part->dy->dtype),
               rl_dtype_name(part->dx->dtype));
    RL_TRY(require_gradient(part->dweight, names->dweight, part->weight, names->weight));
    return require_gradient(part->dbias, names->dbias, part->bias, names->bias);
}

static rl_status require_part(const rl_rope *rope, const rl_norm *norm,
                              const rl_prologue_call *call, int32_t index) {
    const rl_prologue_tensor *part = &call->tensor[index];
    const rl_part_names *names = &rl_prologue_names[index];
    const rl_tensor *x = part->x;
    const long long heads = rl_heads_of(rope, x), normed = rl_normed_channels(norm, index, x);
    RL_REQUIRE(normed <= x->shape[x->ndim - 1], "the norm's dim is %lld, but %s has shape %s",
               normed, names->x, rl_tensor_text(x).text);
    RL_TRY(require_affine(part->weight, names->weight, x->device, heads, normed));
    RL_TRY(require_affine(part->bias, names->bias, x->device, heads, normed));
    return call->rotation->backward ? require_backward(part, names)
                                    : require_forward(call, index, heads);
}

static rl_status require_slots(const rl_rope *rope, const rl_tensor *slots,
                               const rl_tensor *first) {
    RL_TRY(rl_tensor_use_on(slots, "slots", first->device));
    RL_REQUIRE(rl_is_index(slots->dtype), "slots must have dtype i32 or i64, got %s",
               rl_dtype_name(slots->dtype));
    const rl_tensor x = rl_rope_canonical(rope->layout, first);
    const long long batch = x.shape[RL_BATCH], seq = x.shape[RL_SEQ];
    if (rl_tensor_has_shape(slots, 2, x.shape))
        return RL_OK;
    RL_REQUIRE(rope->layout != RL_LAYOUT_SBHD || batch == 1 || seq == 1,
               "in layout sbhd, slots must have shape [%lld, %lld] (batch, seq), got %s", batch,
               seq, rl_tensor_text(slots).text);
    RL_REQUIRE(slots->ndim == 1 && slots->shape[0] == batch * seq,
               "slots must have shape [%lld, %lld] or [%lld], got %s", batch, seq, batch * seq,
               rl_tensor_text(slots).text);
    return RL_OK;
}

rl_status rl_prologue_require(const rl_rope *rope, const rl_norm *norm,
                              const rl_prologue_call *call) {
    RL_REQUIRE(rope && call && call->rotation, "the plan, the call or its rotation is missing");
    RL_REQUIRE_UNUSED(call->reserved);
    if (norm)
        RL_TRY(require_norm(norm));
    const rl_rope_config *config = &call->rotation->config;
    RL_REQUIRE(!config->heads_per_thread && !config->stage_bytes && !config->no_bulk,
               "a prologue's config takes only vector_bytes, block_size, overlap and threads");
    RL_REQUIRE(call->cache_layout == RL_CACHE_NHD || call->cache_layout == RL_CACHE_HND,
               "%d is not a cache_layout", call->cache_layout);
    int32_t first = -1;
    for (int32_t index = 0; index < RL_PROLOGUE_TENSORS; index++) {
        const rl_prologue_tensor *part = &call->tensor[index];
        RL_REQUIRE_UNUSED(part->reserved);
        if (!part->x) {
            RL_REQUIRE(!part->y.tensor && !part->cache.tensor && !part->dx && !part->dweight &&
                           !part->dbias,
                       "there is an output for %s, but no such input", rl_prologue_names[index].x);
            continue;
        }
        first = first < 0 ? index : first;
        RL_TRY(
            require_input(rope, part->x, index, call->tensor[first].x, rl_prologue_names[first].x));
        RL_TRY(require_part(rope, norm, call, index));
    }
    RL_REQUIRE(first >= 0, "the call needs one of q, k and v");
    const rl_rope_call rotation = rl_prologue_rotation(call);
    if (rotation.x[0])
        RL_TRY(rl_rope_require_inputs(rope, &rotation, false));
    if (call->slots)
        RL_TRY(require_slots(rope, call->slots, call->tensor[first].x));
    if (call->workspace) {
        RL_TRY(
            rl_tensor_use_as_output(call->workspace, "workspace", call->tensor[first].x->device));
        RL_REQUIRE(call->workspace->dtype == RL_F32 && rl_tensor_is_contiguous(call->workspace),
                   "workspace must be a contiguous f32 tensor");
    }
    return rl_prologue_require_apart(rope, call);
}
