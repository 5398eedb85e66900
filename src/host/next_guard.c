/* Guards against a miscompilation in Debian 12's LuaJIT (github.com/LuaJIT/LuaJIT/issues/829).
 *
 * A compiled `pairs` or `next` calls lj_vm_next for the address of a value and its key. Now and
 * then the compiler passes that address through a 32-bit register, and the process crashes. The
 * linker sends those calls here, where the pair is copied to an address that fits in 32 bits. */
#include "host/host.h"

#ifdef ROPELAB_GUARD_NEXT
#include <sys/mman.h>

enum { PAIR_BYTES = 16 };

/* One is enough: there is one Lua state, and compiled code reads a pair before its next call. */
__attribute__((used)) static void *low_pair;

/* Not C, because lj_vm_next may build the pair in the 16 bytes above its return address. It also
 * gives an index in edx, and has already overwritten rcx. */
__asm__(".pushsection .text\n"
        ".globl __wrap_lj_vm_next, rl_host_guarded_next\n"
        "rl_host_guarded_next:\n" /* for its spec, since the other name is hidden */
        "__wrap_lj_vm_next:\n"
        "  sub $24, %rsp\n"
        "  call __real_lj_vm_next\n"
        "  mov (%rax), %rcx\n"
        "  mov %rcx, (%rsp)\n"
        "  mov 8(%rax), %rcx\n"
        "  mov low_pair(%rip), %rax\n"
        "  mov %rcx, 8(%rax)\n"
        "  mov (%rsp), %rcx\n"
        "  mov %rcx, (%rax)\n"
        "  add $24, %rsp\n"
        "  ret\n"
        ".popsection");

bool rl_host_guard_next(void) {
    low_pair = mmap(NULL, PAIR_BYTES, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    return low_pair != MAP_FAILED;
}
#else
bool rl_host_guard_next(void) {
    return true;
}
#endif
