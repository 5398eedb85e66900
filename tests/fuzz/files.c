/* A libFuzzer target that hands each input to tests/fuzz/readers.lua. The readers are Lua, which
 * the compiler cannot instrument, so a line hook reports their coverage. */
#include "host/host.h"

#include <luajit.h>
#include <lualib.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef FUZZ_READERS
#define FUZZ_READERS "tests/fuzz/readers.lua"
#endif

enum { COUNTERS = 1 << 14 };

__attribute__((used, section("__libfuzzer_extra_counters"))) static uint8_t counters[COUNTERS];

static lua_State *state;
static uint32_t previous_place;

/* Counts each step from one line to the next. A function's span stands for its file. */
__attribute__((no_sanitize("address", "coverage"))) static void count_line(lua_State *L,
                                                                           lua_Debug *frame) {
    lua_getinfo(L, "S", frame);
    const uint32_t function = (uint32_t)frame->linedefined * 1021U + frame->lastlinedefined;
    const uint32_t place = ((function * 1021U + frame->currentline) * 2654435761U) >> 16;
    uint8_t *counter = &counters[(place ^ previous_place) % COUNTERS];
    *counter += *counter < UINT8_MAX;
    previous_place = place >> 1;
}

static void require_success(int status) {
    if (status != 0) {
        fprintf(stderr, "%s\n", lua_tostring(state, -1));
        abort();
    }
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    state = rl_host_new_state();
    if (!state) {
        fputs("the fuzz target needs a LuaJIT with 64-bit references (GC64)\n", stderr);
        abort();
    }
    luaL_openlibs(state);
    luaJIT_setmode(state, 0, LUAJIT_MODE_ENGINE | LUAJIT_MODE_OFF); /* compiled code skips hooks */
    lua_getfield(state, LUA_REGISTRYINDEX, "_LOADED");
    lua_newtable(state);
    rl_host_open_embedded(state);
    rl_host_open_system(state);
    lua_setfield(state, -2, "ropelab.host");

    require_success(luaL_dofile(state, FUZZ_READERS));
    lua_getfield(state, -1, "quietly_in");
    lua_pushstring(state, getenv("ROPELAB_FUZZ_SCRATCH"));
    require_success(lua_pcall(state, 1, 1, 0));
    lua_sethook(state, count_line, LUA_MASKLINE, 0);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    previous_place = 0;
    lua_pushvalue(state, -1);
    lua_pushlstring(state, (const char *)data, size);
    require_success(lua_pcall(state, 1, 0, 0));
    return 0;
}
