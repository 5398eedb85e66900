/* The Lua modules inside the executable. scripts/cmake/embed.cmake writes the table. */
#ifndef RL_HOST_EMBEDDED_H
#define RL_HOST_EMBEDDED_H

typedef struct rl_embedded_module {
    const char *name; /* as given to require */
    const char *chunk_name;
    const char *source;
} rl_embedded_module;

/* Ends with an entry whose name is NULL. */
extern const rl_embedded_module rl_embedded_modules[];

/* Defines `symbol` as the file's text. The assembler reads it, which costs no compile time. */
#define RL_EMBED(symbol, file)                                                                     \
    __asm__(".pushsection .rodata\n" #symbol ": .incbin \"" file "\"\n.byte 0\n.popsection");      \
    extern const char symbol[] __attribute__((visibility("hidden")))

#endif
