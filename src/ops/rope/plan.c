/* Making a plan from its options. */
#include "ops/rope/plan.h"

#include "core/storage.h"

#include <stdlib.h>

enum { MAX_HEAD_DIM = 1 << 24 };

static rl_status choose_slice(rl_rope *rope, const rl_rope_options *options) {
    const long long head = options->head_dim, offset = options->rotary_offset;
    const long long width = options->rotary_dim ? options->rotary_dim : head;
    RL_REQUIRE(head >= 2 && head <= MAX_HEAD_DIM, "head_dim must be from 2 to %d, got %lld",
               MAX_HEAD_DIM, head);
    RL_REQUIRE(width >= 2 && width % 2 == 0,
               "rotary_dim, which defaults to head_dim, must be even and positive, got %lld",
               width);
    RL_REQUIRE(width <= head, "rotary_dim must be at most head_dim (%lld), got %lld", head, width);
    RL_REQUIRE(offset >= 0 && offset <= head - width,
               "rotary_offset must be from 0 to head_dim - rotary_dim (%lld), got %lld",
               head - width, offset);
    RL_REQUIRE(options->pairing >= RL_PAIRING_HALF && options->pairing <= RL_PAIRING_SECTION_HALF,
               "%d is not a pairing", options->pairing);
    rope->slice = (rl_rope_slice){(int32_t)head, (int32_t)offset, (int32_t)(width / 2),
                                  options->pairing == RL_PAIRING_INTERLEAVED};
    return RL_OK;
}

static rl_status choose_xpos(rl_rope *rope, const rl_rope_options *options) {
    const double scale_base = options->xpos_scale_base, center = options->xpos_center;
    if (scale_base == 0) {
        RL_REQUIRE(center == 0, "xpos needs a scale_base other than 0");
        return RL_OK;
    }
    RL_REQUIRE(isnormal((float)scale_base) && fabs(center) < 0x1p63,
               "xpos needs a scale_base within f32's range and a center below 2^63, got %g and %g",
               scale_base, center);
    RL_REQUIRE(rope->axis_count == 1, "xpos is defined on one axis, but the plan has %d",
               rope->axis_count);
    RL_REQUIRE(!rope->per_token, "xpos cannot apply to tables with a row for each token");
    rope->xpos_scale_base = scale_base;
    rope->xpos_center = center;
    return RL_OK;
}

static uint32_t features_used(const rl_rope *rope) {
    const int32_t axes = rope->axis_count;
    const bool mixes = axes > 1 && !rope->axes;
    return (axes > 1 ? RL_USES_AXES : 0) | (mixes ? RL_USES_MIXED_AXES : 0) |
           (rope->matrix_heads > 1 ? RL_USES_HEAD_ANGLES : 0) |
           (rope->section_halves ? RL_USES_SECTION_HALVES : 0) |
           (rope->xpos_scale_base != 0 ? RL_USES_XPOS : 0) |
           (rope->source == RL_FROM_F32_PRODUCT ? RL_USES_F32_ANGLES : 0) |
           (rope->table_name ? RL_USES_TABLES : 0) | (rope->per_token ? RL_USES_TOKEN_TABLES : 0);
}

static rl_status initialise(rl_rope *rope, const rl_rope_options *options) {
    RL_REQUIRE_UNUSED(options->reserved);
    RL_REQUIRE_UNUSED(options->scaling.reserved);
    RL_REQUIRE(options->layout >= RL_LAYOUT_BSHD && options->layout <= RL_LAYOUT_THD,
               "%d is not a layout", options->layout);
    RL_REQUIRE(options->angles == RL_ANGLES_EXACT || options->angles == RL_ANGLES_F32,
               "%d is not a kind of angles", options->angles);
    RL_TRY(choose_slice(rope, options));
    rope->layout = options->layout;
    rope->amplitude = 1;
    rope->source = options->angles == RL_ANGLES_F32 ? RL_FROM_F32_PRODUCT : RL_FROM_TURNS;
    RL_TRY(rl_rope_adopt_tables(rope, options));
    RL_TRY(rl_rope_choose_sections(rope, options));
    if (!rope->table_name)
        RL_TRY(rl_rope_choose_frequencies(rope, options));
    if (options->amplitude != 0)
        rope->amplitude = options->amplitude;
    RL_REQUIRE(isnormal((float)rope->amplitude), "amplitude must be within f32's range, got %g",
               rope->amplitude);
    RL_TRY(choose_xpos(rope, options));
    rope->uses = features_used(rope);
    return RL_OK;
}

rl_status rl_rope_create(rl_rope **out, const rl_rope_options *options) {
    rl_rope *rope = calloc(1, sizeof *rope);
    if (!rope)
        return RL_FAIL(RL_ERROR_MEMORY, "out of memory on cpu");
    const rl_status status = initialise(rope, options);
    if (status == RL_OK)
        *out = rope;
    else
        rl_rope_destroy(rope);
    return status;
}

void rl_rope_destroy(rl_rope *rope) {
    if (!rope)
        return;
    for (int32_t i = 0; i <= RL_MAX_GPUS; i++)
        rl_storage_release(rope->constants[i]);
    rl_tensor_release(&rope->cos);
    rl_tensor_release(&rope->sin);
    free(rope->inv_freq);
    free(rope->axes);
    free(rope);
}

double rl_rope_amplitude(const rl_rope *rope) {
    return rope->amplitude;
}

int32_t rl_rope_axis_count(const rl_rope *rope) {
    return rope->axis_count;
}

const double *rl_rope_inv_freq(const rl_rope *rope) {
    return rope->inv_freq;
}
