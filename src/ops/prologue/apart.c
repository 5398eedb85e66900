/* No output of a prologue may overlap anything else, but for the one input that it replaces. */
#include "ops/prologue/call.h"

enum { MAX_LISTED = 32 };

typedef struct listed {
    const rl_tensor *tensor[MAX_LISTED];
    const char *name[MAX_LISTED];
    const char *replaces[MAX_LISTED]; /* the name of the input that an output may be */
    int32_t count;
} listed;

static void add(listed *list, const rl_tensor *tensor, const char *name, const char *replaces) {
    if (!tensor || !tensor->data)
        return;
    list->tensor[list->count] = tensor;
    list->name[list->count] = name;
    list->replaces[list->count++] = replaces;
}

static bool is_same_view(const rl_tensor *a, const rl_tensor *b) {
    bool same = a->data == b->data && a->dtype == b->dtype;
    for (int32_t dim = 0; dim < a->ndim; dim++)
        same &= a->shape[dim] == 1 || a->strides[dim] == b->strides[dim];
    return same;
}

rl_status rl_prologue_require_apart(const rl_rope *rope, const rl_prologue_call *call) {
    listed read, written;
    read.count = written.count = 0;
    for (int32_t index = 0; index < RL_PROLOGUE_TENSORS; index++) {
        const rl_prologue_tensor *part = &call->tensor[index];
        const rl_part_names *names = &rl_prologue_names[index];
        if (!part->x)
            continue;
        add(&read, part->x, names->x, NULL);
        add(&read, part->dy, names->dy, NULL);
        add(&read, part->weight, names->weight, NULL);
        add(&read, part->bias, names->bias, NULL);
        add(&read, part->y.scales, names->y_scale, NULL);
        add(&read, part->cache.scales, names->cache_scale, NULL);
        add(&written, part->y.tensor, names->y, names->x);
        add(&written, part->cache.tensor, names->cache, NULL);
        add(&written, part->dx, names->dx, names->dy);
        add(&written, part->dweight, names->dweight, NULL);
        add(&written, part->dbias, names->dbias, NULL);
    }
    add(&read, call->slots, "slots", NULL);
    add(&written, call->workspace, "workspace", NULL);
    if (call->tensor[RL_PROLOGUE_Q].x || call->tensor[RL_PROLOGUE_K].x) {
        add(&read, call->rotation->positions, "positions", NULL);
        add(&read, call->rotation->offsets, "offset", NULL);
        add(&read, call->rotation->cu_seqlens, "cu_seqlens", NULL);
        add(&read, &rope->cos, rope->table_name, NULL);
        add(&read, &rope->sin, "sin", NULL);
    }

    for (int32_t i = 0; i < written.count; i++) {
        const rl_tensor *output = written.tensor[i];
        for (int32_t j = 0; j < read.count; j++)
            RL_REQUIRE(
                (written.replaces[i] == read.name[j] && is_same_view(output, read.tensor[j])) ||
                    !rl_tensors_overlap(output, read.tensor[j]),
                "%s overlaps %s in memory", written.name[i], read.name[j]);
        for (int32_t j = 0; j < i; j++)
            RL_REQUIRE(!rl_tensors_overlap(output, written.tensor[j]), "%s overlaps %s in memory",
                       written.name[i], written.name[j]);
    }
    return RL_OK;
}
