/* Makes the Lua state. */
#include "host/host.h"

#include <stdlib.h>

#ifndef __has_feature
#define __has_feature(name) 0
#endif

#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/lsan_interface.h>

/* LuaJIT's own allocator would hide its heap from AddressSanitizer: FFI buffers would have no
 * bounds, and a tensor that Lua still holds at os.exit would count as leaked. */
static void *allocate(void *unused, void *block, size_t old_size, size_t size) {
    (void)unused;
    (void)old_size;
    if (size == 0) {
        free(block);
        return NULL;
    }
    block = realloc(block, size);
    /* Makes it a root of the leak search: LuaJIT holds some blocks by pointers that lie outside. */
    __lsan_ignore_object(block);
    return block;
}

lua_State *rl_host_new_state(void) {
    return lua_newstate(allocate, NULL);
}
#else
lua_State *rl_host_new_state(void) {
    return luaL_newstate();
}
#endif
