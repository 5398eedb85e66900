/* Exits with 1 if this LuaJIT miscompiles the length of a list that has two names. That was mended
 * in May 2022, after the faults in compiled `pairs`, so a LuaJIT that passes has those fixes too.
 * Versions cannot tell: builds from 2017 to 2023 all call themselves 2.1.0-beta3. */
#include <lauxlib.h>
#include <lualib.h>

static const char script[] = "local list = {}\n"
                             "local owner = { list = list }\n"
                             "for count = 1, 1000 do\n"
                             "  table.insert(owner.list, count)\n"
                             "  assert(#list == count)\n"
                             "end\n";

int main(void) {
    lua_State *state = luaL_newstate();
    luaL_openlibs(state);
    const int failed = luaL_dostring(state, script);
    lua_close(state);
    return failed;
}
