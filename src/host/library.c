/* The entry points of the host as a library. Requests and replies are text, so no Lua error ever
 * unwinds through the caller's frames. */
#include "host/library.h"
#include "core/error.h"
#include "host/host.h"

#include <stdlib.h>

#define REPLY_KEY "ropelab.reply"

struct rl_host {
    lua_State *running; /* the coroutine that is waiting for an answer, else the main one */
    rl_host_answerer answer;
    const char *executable;
    const char *text; /* a request on its way in, then its reply */
};

static _Thread_local rl_host *opening;

/* host.ask_python(request): the answer. Unlike a call through the FFI, this one may reenter Lua. */
static int ask_python(lua_State *L) {
    rl_host *host = lua_touserdata(L, lua_upvalueindex(1));
    const char *request = luaL_checkstring(L, 1);
    lua_State *outer = host->running;
    host->running = L;
    const char *answer = host->answer(request);
    host->running = outer;
    if (!answer)
        return luaL_error(L, "Python gave no answer");
    lua_pushstring(L, answer);
    return 1;
}

static void open_python(lua_State *L) {
    opening->running = L;
    lua_pushlightuserdata(L, opening);
    lua_pushcclosure(L, ask_python, 1);
    lua_setfield(L, -2, "ask_python");
    lua_pushstring(L, opening->executable);
    lua_setfield(L, -2, "executable");
}

rl_host *rl_host_create(rl_host_answerer answer, const char *executable) {
    rl_host *host = malloc(sizeof *host);
    if (host)
        *host = (rl_host){.answer = answer, .executable = executable};
    return host;
}

int rl_host_main(rl_host *host, int argc, char **argv) {
    opening = host;
    const int status = rl_host_run(argc, argv, open_python);
    host->running = NULL;
    return status;
}

static int open_state(lua_State *L) {
    rl_host_open(L, open_python);
    return 0;
}

static int serve(lua_State *L) {
    rl_host *host = lua_touserdata(L, 1);
    lua_getglobal(L, "require");
    lua_pushliteral(L, "ropelab.python");
    lua_call(L, 1, 1);
    lua_getfield(L, -1, "serve");
    lua_pushstring(L, host->text);
    lua_call(L, 1, 1);
    host->text = luaL_checkstring(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, REPLY_KEY);
    return 0;
}

static bool run_protected(lua_State *L, lua_CFunction body, rl_host *host) {
    if (lua_cpcall(L, body, host) == 0)
        return true;
    const char *message = lua_tostring(L, -1);
    rl_error_set("%s", message ? message : "unknown error");
    lua_pop(L, 1);
    return false;
}

static bool start(rl_host *host) {
    lua_State *L = rl_host_new_state();
    opening = host;
    if (L && run_protected(L, open_state, host))
        return true;
    rl_error_set("not enough memory to start Lua");
    host->running = NULL;
    if (L)
        lua_close(L);
    return false;
}

const char *rl_host_serve(rl_host *host, const char *request) {
    if (!host->running && !start(host))
        return NULL;
    host->text = request;
    return run_protected(host->running, serve, host) ? host->text : NULL;
}
