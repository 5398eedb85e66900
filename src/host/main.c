/* Starts LuaJIT and hands the command line to the module "ropelab.cli". Nothing here touches CUDA
 * or OpenMP, so the process can still fork when Lua starts. */
#include "core/process.h"
#include "host/host.h"

#include <lualib.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

/* By default an idle OpenMP thread spins for milliseconds, and on a busy machine takes the core
 * that a working thread needs. This runs before libgomp's own start-up, which reads the variable.
 */
__attribute__((constructor(101))) static void shorten_idle_spinning(void) {
    if (!getenv("OMP_WAIT_POLICY"))
        setenv("GOMP_SPINCOUNT", "2000", 0);
}

typedef struct invocation {
    int argc;
    char **argv;
    int status;
} invocation;

static void open_host_module(lua_State *L) {
    lua_getfield(L, LUA_REGISTRYINDEX, "_LOADED");
    lua_newtable(L);
    rl_host_open_embedded(L);
    rl_host_open_children(L);
    rl_host_open_digest(L);
    rl_host_open_editor(L);
    rl_host_open_folders(L);
    rl_host_open_interrupt(L);
    rl_host_open_log(L);
    rl_host_open_supervise(L);
    rl_host_open_system(L);
    lua_setfield(L, -2, "ropelab.host");
    lua_pop(L, 1);
}

static int run_command_line(lua_State *L) {
    invocation *call = lua_touserdata(L, 1);
    luaL_openlibs(L);
    open_host_module(L);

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

int main(int argc, char **argv) {
    rl_process_claim();
    /* Whole lines survive a crash, and stay in order with standard error in a log. */
    setvbuf(stdout, NULL, _IOLBF, 0);

    lua_State *L = rl_host_new_state();
    if (!L) {
        fputs("ropelab: not enough memory to start Lua\n", stderr);
        return RL_EXIT_FAILURE;
    }
    invocation call = {argc, argv, RL_EXIT_FAILURE};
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
