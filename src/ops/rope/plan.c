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
    RL_REQUIRE(options->pairing == RL_PAIRING_HALF || options->pairing == RL_PAIRING_INTERLEAVED,
               "%d is not a pairing", options->pairing);
    rope->slice = (rl_rope_slice){(int32_t)head, (int32_t)offset, (int32_t)(width / 2),
                                  options->pairing == RL_PAIRING_INTERLEAVED};
    return RL_OK;
}

static rl_status choose_axes(rl_rope *rope, const rl_rope_options *options) {
    const long long t = options->sections[0], h = options->sections[1], w = options->sections[2];
    const int32_t pairs = rope->slice.pairs, order = options->section_order;
    RL_REQUIRE(order == RL_SECTIONS_BLOCKS || order == RL_SECTIONS_INTERLEAVED,
               "%d is not a section_order", order);
    if (!t && !h && !w)
        return RL_OK;
    RL_REQUIRE(rl_min(t, rl_min(h, w)) >= 0 && rl_max(t, rl_max(h, w)) <= pairs &&
                   t + h + w == pairs,
               "sections must add up to the %d pairs of rotary_dim, got %lld + %lld + %lld", pairs,
               t, h, w);
    RL_REQUIRE(!rope->per_token, "sections cannot apply to tables with a row for each token");
    rope->axes = malloc((size_t)pairs * sizeof *rope->axes);
    if (!rope->axes)
        return RL_FAIL(RL_ERROR_MEMORY, "out of memory on cpu");
    for (int32_t i = 0; i < pairs; i++) {
        if (order == RL_SECTIONS_BLOCKS)
            rope->axes[i] = (i >= t) + (i >= t + h);
        else
            rope->axes[i] = i < 3 * options->sections[i % 3] ? i % 3 : 0;
    }
    return RL_OK;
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
    if (!rope->table_name)
        RL_TRY(rl_rope_choose_frequencies(rope, options));
    if (options->amplitude != 0)
        rope->amplitude = options->amplitude;
    RL_REQUIRE(isnormal((float)rope->amplitude), "amplitude must be within f32's range, got %g",
               rope->amplitude);
    return choose_axes(rope, options);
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

const double *rl_rope_inv_freq(const rl_rope *rope) {
    return rope->inv_freq;
}
