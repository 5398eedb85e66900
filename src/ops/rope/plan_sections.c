/* A plan's sections: which axis each pair follows. */
#include "ops/rope/plan.h"

#include <stdio.h>
#include <stdlib.h>

static rl_status read_counts(rl_rope *rope, const int64_t *counts, int32_t count) {
    char sum[128];
    int64_t total = 0;
    int length = 0;
    bool in_range = true;
    for (int32_t axis = 0; axis < RL_ROPE_MAX_AXES; axis++) {
        RL_REQUIRE(axis < count || !counts[axis], "section %d has pairs, but there are only %d",
                   axis + 1, count);
        if (axis < count)
            length += snprintf(sum + length, sizeof sum - (size_t)length, axis ? " + %lld" : "%lld",
                               (long long)counts[axis]);
        in_range &= counts[axis] >= 0 && counts[axis] <= rope->slice.pairs;
        rope->sections[axis] = in_range ? (int32_t)counts[axis] : 0;
        total += rope->sections[axis];
    }
    RL_REQUIRE(in_range && total == rope->slice.pairs,
               "sections must add up to the %d pairs of rotary_dim, got %s%s", rope->slice.pairs,
               sum,
               total == 2 * (int64_t)rope->slice.pairs ? ": they count pairs, so halve each" : "");
    return RL_OK;
}

static void assign_pairs(rl_rope *rope, bool interleaved) {
    int32_t pair = 0;
    for (int32_t axis = 0; axis < rope->axis_count; axis++)
        for (int32_t j = 0; j < rope->sections[axis]; j++, pair++)
            rope->axes[pair] = !interleaved                          ? axis
                               : pair < 3 * rope->sections[pair % 3] ? pair % 3
                                                                     : 0;
}

rl_status rl_rope_choose_sections(rl_rope *rope, const rl_rope_options *options) {
    const int64_t counts[] = {options->sections[0], options->sections[1], options->sections[2],
                              options->fourth_section};
    const int32_t order = options->section_order, freqs = options->section_freqs;
    RL_REQUIRE(order == RL_SECTIONS_BLOCKS || order == RL_SECTIONS_INTERLEAVED,
               "%d is not a section_order", order);
    RL_REQUIRE(freqs == RL_SECTION_FREQS_SHARED || freqs == RL_SECTION_FREQS_RESTART,
               "%d is not a kind of section_freqs", freqs);
    RL_REQUIRE(options->section_count >= 0 && options->section_count <= RL_ROPE_MAX_AXES,
               "there can be 1 to %d sections, got %d", RL_ROPE_MAX_AXES, options->section_count);
    const bool halves = options->pairing == RL_PAIRING_SECTION_HALF;
    const bool restarts = freqs == RL_SECTION_FREQS_RESTART;
    const char *needs_blocks = halves     ? "pairing = \"section_half\""
                               : restarts ? "section_freqs = \"restart\""
                                          : NULL;
    rope->axis_count = 1;
    if (!options->section_count && !(counts[0] | counts[1] | counts[2] | counts[3])) {
        RL_REQUIRE(!needs_blocks, "%s needs sections", needs_blocks);
        return RL_OK;
    }

    const int32_t count = options->section_count ? options->section_count : 3;
    RL_TRY(read_counts(rope, counts, count));
    RL_REQUIRE(!rope->per_token, "sections cannot apply to tables with a row for each token");
    RL_REQUIRE(order == RL_SECTIONS_BLOCKS || count == 3,
               "section_order = \"interleaved\" needs 3 sections, got %d", count);
    RL_REQUIRE(order == RL_SECTIONS_BLOCKS || !needs_blocks,
               "%s needs sections in blocks, so section_order cannot be \"interleaved\"",
               needs_blocks);
    RL_REQUIRE(!restarts || (!rope->table_name && !options->inv_freq),
               "%s gives the frequencies, so section_freqs cannot be \"restart\"",
               rope->table_name ? rope->table_name : "inv_freq");
    rope->axis_count = count;
    rope->positions_have_axes = true;
    rope->section_halves = halves;
    if (count == 1)
        return RL_OK;
    rope->axes = malloc((size_t)rope->slice.pairs * sizeof *rope->axes);
    if (!rope->axes)
        return RL_FAIL(RL_ERROR_MEMORY, "out of memory on cpu");
    assign_pairs(rope, order == RL_SECTIONS_INTERLEAVED);
    return RL_OK;
}
