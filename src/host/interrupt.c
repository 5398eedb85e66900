/* Ctrl-C. The first one calls a Lua handler from a hook. Compiled loops and long C calls never
 * reach a hook, so a second one ends the process. */
#include "host/host.h"

#include <signal.h>
#include <unistd.h>

#define HANDLER_KEY "ropelab.interrupt"

/* Instructions between calls of the handler: enough for code that caught its error to clean up. */
enum { GRACE_INSTRUCTIONS = 1000 };

static lua_State *main_state;
static volatile sig_atomic_t pending;

static void call_handler(lua_State *L, lua_Debug *frame) {
    (void)frame;
    /* Stay armed, so that a pcall cannot swallow the interrupt. A fixed delay could fall inside
     * the same pcall on every turn of a loop. */
    static int drift;
    drift = (drift + 1) % GRACE_INSTRUCTIONS;
    lua_sethook(L, call_handler, LUA_MASKCOUNT, GRACE_INSTRUCTIONS + drift);
    lua_getfield(L, LUA_REGISTRYINDEX, HANDLER_KEY);
    lua_call(L, 0, 0);
}

static void handle_signal(int number) {
    (void)number;
    if (pending) {
        static const char message[] = "\nropelab: interrupted\n";
        (void)!write(STDERR_FILENO, message, sizeof message - 1);
        _exit(RL_EXIT_INTERRUPTED);
    }
    pending = 1;
    /* The one Lua function that a signal handler may call. */
    lua_sethook(main_state, call_handler, LUA_MASKCOUNT, 1);
}

/* host.on_interrupt(handler): also forgets a pending interrupt. With nil, Ctrl-C is fatal. */
static int on_interrupt(lua_State *L) {
    lua_settop(L, 1);
    /* No SA_RESTART: a blocked read must return for the hook to run. */
    struct sigaction action = {.sa_handler = lua_isnil(L, 1) ? SIG_DFL : handle_signal};
    sigemptyset(&action.sa_mask);
    lua_setfield(L, LUA_REGISTRYINDEX, HANDLER_KEY);
    sigaction(SIGINT, &action, NULL);
    if (pending) {
        lua_sethook(L, NULL, 0, 0);
        pending = 0;
    }
    return 0;
}

/* host.interrupted(): whether Ctrl-C was pressed since the handler was set. */
static int interrupted(lua_State *L) {
    lua_pushboolean(L, pending);
    return 1;
}

void rl_host_open_interrupt(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"on_interrupt", on_interrupt}, {"interrupted", interrupted}, {NULL, NULL}};
    main_state = L;
    luaL_register(L, NULL, functions);
}
