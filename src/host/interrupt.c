/* Ctrl-C. The first one calls a Lua handler from a hook. Compiled loops and long C calls never
 * reach a hook, so a second one ends the process. */
#include "host/host.h"

#include <signal.h>
#include <unistd.h>

#define HANDLER_KEY "ropelab.interrupt"

/* Instructions between calls of the handler: enough for code that caught its error to clean up. */
enum { GRACE_INSTRUCTIONS = 1000 };

enum { SAME_PRESS_NS = 50000000 };

static volatile int64_t first_press_ns[2]; /* by each route */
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

/* One press may come twice: from the terminal, and passed on by the supervisor, which queues it.
 * Tools such as `timeout` also signal both a process and its group. */
static int is_second_press(const siginfo_t *info) {
    volatile int64_t *first = &first_press_ns[info->si_code == SI_QUEUE];
    const int64_t now = rl_host_now_ns();
    if (*first == 0)
        *first = now;
    return now - *first > SAME_PRESS_NS;
}

static void handle_signal(int number, siginfo_t *info, void *context) {
    (void)number;
    (void)context;
    if (is_second_press(info)) {
        static const char message[] = "\nropelab: interrupted\n";
        (void)!write(STDERR_FILENO, message, sizeof message - 1);
        _exit(RL_EXIT_INTERRUPTED);
    }
    if (pending)
        return;
    pending = 1;
    /* The one Lua function that a signal handler may call. */
    lua_sethook(main_state, call_handler, LUA_MASKCOUNT, 1);
}

/* host.forget_interrupt(): keeps the handler for the next press. */
static int forget_interrupt(lua_State *L) {
    if (pending)
        lua_sethook(L, NULL, 0, 0);
    pending = 0;
    first_press_ns[0] = first_press_ns[1] = 0;
    return 0;
}

/* host.on_interrupt(handler): also forgets a pending interrupt. With nil, Ctrl-C is fatal. */
static int on_interrupt(lua_State *L) {
    lua_settop(L, 1);
    /* No SA_RESTART: a blocked read must return for the hook to run. */
    struct sigaction action = {.sa_sigaction = handle_signal, .sa_flags = SA_SIGINFO};
    if (lua_isnil(L, 1))
        action = (struct sigaction){.sa_handler = SIG_DFL};
    sigemptyset(&action.sa_mask);
    lua_setfield(L, LUA_REGISTRYINDEX, HANDLER_KEY);
    main_state = lua_touserdata(L, lua_upvalueindex(1));
    sigaction(SIGINT, &action, NULL);
    return forget_interrupt(L);
}

void rl_host_open_interrupt(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"on_interrupt", on_interrupt}, {"forget_interrupt", forget_interrupt}, {NULL, NULL}};
    lua_pushlightuserdata(L, L); /* a process may have other states, which take no signals */
    luaL_setfuncs(L, functions, 1);
}
