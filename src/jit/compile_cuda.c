/* CUDA source to PTX and a cubin. */
#include "jit/toolkit.h"

#include <stdlib.h>
#include <string.h>

static rl_status status_of(const rl_nvrtc *nvrtc, nvrtcResult result) {
    if (result == NVRTC_SUCCESS)
        return RL_OK;
    return RL_FAIL(result == NVRTC_ERROR_OUT_OF_MEMORY ? RL_ERROR_MEMORY : RL_ERROR_ARGUMENT,
                   "NVRTC: %s", nvrtc->GetErrorString(result));
}

#define TRY_NVRTC(call) RL_TRY(status_of(nvrtc, nvrtc->call))

static rl_status allocate(char **out, size_t bytes) {
    *out = calloc(bytes + 1, 1);
    return *out ? RL_OK : RL_FAIL(RL_ERROR_MEMORY, "out of memory on cpu");
}

static rl_status compile(const rl_nvrtc *nvrtc, nvrtcProgram program, const rl_source *source,
                         rl_program *out) {
    for (int i = 0; i < RL_MAX_EXPRESSIONS && source->expressions[i]; i++)
        TRY_NVRTC(AddNameExpression(program, source->expressions[i]));
    const nvrtcResult result =
        nvrtc->CompileProgram(program, source->option_count, source->options);
    size_t bytes;
    TRY_NVRTC(GetProgramLogSize(program, &bytes));
    RL_TRY(allocate(&out->log, bytes));
    TRY_NVRTC(GetProgramLog(program, out->log));
    RL_TRY(status_of(nvrtc, result));

    TRY_NVRTC(GetPTXSize(program, &bytes));
    RL_TRY(allocate(&out->ptx, bytes));
    TRY_NVRTC(GetPTX(program, out->ptx));
    TRY_NVRTC(GetCUBINSize(program, &bytes));
    RL_REQUIRE(bytes > 0, "these options make the compiler give no cubin");
    RL_TRY(allocate(&out->cubin, bytes));
    TRY_NVRTC(GetCUBIN(program, out->cubin));
    out->cubin_bytes = (int64_t)bytes;

    for (int i = 0; i < RL_MAX_EXPRESSIONS && source->expressions[i]; i++) {
        const char *symbol;
        TRY_NVRTC(GetLoweredName(program, source->expressions[i], &symbol));
        RL_TRY(allocate(&out->symbols[i], strlen(symbol)));
        memcpy(out->symbols[i], symbol, strlen(symbol) + 1);
    }
    return RL_OK;
}

rl_status rl_program_compile(rl_program *out, const rl_source *source) {
    RL_REQUIRE(out, "the program is missing");
    *out = (rl_program){0};
    RL_REQUIRE(source && source->text, "the source is missing");
    const rl_nvrtc *nvrtc;
    RL_TRY(rl_nvrtc_open(&nvrtc));
    nvrtcProgram program;
    TRY_NVRTC(CreateProgram(&program, source->text, source->name, source->header_count,
                            source->header_texts, source->header_names));
    const rl_status status = compile(nvrtc, program, source, out);
    nvrtc->DestroyProgram(&program);
    return status;
}

void rl_program_release(rl_program *program) {
    free(program->log);
    free(program->ptx);
    free(program->cubin);
    for (int i = 0; i < RL_MAX_EXPRESSIONS; i++)
        free(program->symbols[i]);
    *program = (rl_program){0};
}
