/* Loads the embedded Lua modules. */
#include "host/embedded.h"
#include "host/host.h"

#include <string.h>

static int load_module(lua_State *L) {
    const rl_embedded_module *module = &rl_embedded_modules[lua_tointeger(L, lua_upvalueindex(1))];
    if (luaL_loadbuffer(L, module->source, strlen(module->source), module->chunk_name) != 0)
        return lua_error(L);
    lua_pushstring(L, module->name);
    lua_call(L, 1, 1);
    return 1;
}

/* host.sources(): the text of each embedded module, by name. */
static int sources(lua_State *L) {
    lua_newtable(L);
    for (const rl_embedded_module *module = rl_embedded_modules; module->name; module++) {
        lua_pushstring(L, module->source);
        lua_setfield(L, -2, module->name);
    }
    return 1;
}

void rl_host_open_embedded(lua_State *L) {
    lua_getfield(L, LUA_REGISTRYINDEX, "_PRELOAD");
    for (int i = 0; rl_embedded_modules[i].name; i++) {
        lua_pushinteger(L, i);
        lua_pushcclosure(L, load_module, 1);
        lua_setfield(L, -2, rl_embedded_modules[i].name);
    }
    lua_pop(L, 1);
    lua_pushcfunction(L, sources);
    lua_setfield(L, -2, "sources");
}
