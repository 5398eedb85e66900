/* The parts of the host. Each adds its functions to the table on top of the Lua stack, which
 * becomes the module "ropelab.host". */
#ifndef RL_HOST_HOST_H
#define RL_HOST_HOST_H

#include <lauxlib.h>
#include <lua.h>

enum { RL_EXIT_FAILURE = 1, RL_EXIT_INTERRUPTED = 130 };

/* Also lets `require` find the embedded modules. */
void rl_host_open_embedded(lua_State *L);
void rl_host_open_editor(lua_State *L);
void rl_host_open_interrupt(lua_State *L);
void rl_host_open_system(lua_State *L);

#endif
