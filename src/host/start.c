/* Starts LuaJIT and hands the command line to the module "ropelab.cli". Nothing here touches CUDA
 * or OpenMP, so the process can still fork when Lua starts. */
#include "core/process.h"
#include "host/host.h"

#include <lualib.h>
#include <signal.h>
#include <stdio.h>

typedef struct invocation {
    int argc;
    char **argv;
    rl_host_part own_part;
    int status;
} invocation;

void rl_host_open(lua_State *L, rl_host_part own_part) {
    luaL_openlibs(L);
    lua_getfield(L, LUA_REGISTRYINDEX, "_LOADED");
    lua_newtable(L);
    rl_host_open_embedded(L);
    rl_host_open_children(L);
    rl_host_open_digest(L);
    rl_host_open_folders(L);
    rl_host_open_interrupt(L);
    rl_host_open_log(L);
    rl_host_open_supervise(L);
    rl_host_open_system(L);
    own_part(L);
    lua_setfield(L, -2, "ropelab.host");
    lua_pop(L, 1);
}

static int run_command_line(lua_State *L) {
    invocation *call = lua_touserdata(L, 1);
    rl_host_open(L, call->own_part);

    lua_getglobal(L, "require");
    lua_pushliteral(L, "ropelab.cli");
    lua_call(L, 1, 1);
    lua_getfield(L, -1, "main");
    lua_newtable(L);
    for (int i = 1; i < call->argc; i++) {
        lua_pushstring(L, call->argv[i]);
        lua_rawseti(L, -2, i);
    }
    lua_call(L, 1, 1);
    call->status = luaL_checkint(L, -1);
    return 0;
}

int rl_host_run(int argc, char **argv, rl_host_part own_part) {
    rl_process_claim();
    /* Whole lines survive a crash, and stay in order with standard error in a log. */
    setvbuf(stdout, NULL, _IOLBF, 0);

    lua_State *L = rl_host_new_state();
    if (!L) {
        fputs("ropelab: not enough memory to start Lua\n", stderr);
        return RL_EXIT_FAILURE;
    }
    invocation call = {argc, argv, own_part, RL_EXIT_FAILURE};
    if (lua_cpcall(L, run_command_line, &call) != 0) {
        const char *message = lua_tostring(L, -1);
        fprintf(stderr, "ropelab: %s\n", message ? message : "unknown error");
    }
    signal(SIGINT, SIG_DFL); /* the handler would use the closed state */
    lua_close(L);

    if (fflush(stdout) != 0 || ferror(stdout)) {
        fputs("ropelab: cannot write to standard output\n", stderr);
        return call.status != 0 ? call.status : RL_EXIT_FAILURE;
    }
    return call.status;
}
