-- Usage: ropelab abi.lua RELEASED_HEADER
-- Prints a C program that compiles with the present header, and links to the present library, only
-- if they keep each function, struct and constant of the released header.
local path = assert(arg[1], "give the path of a released ropelab.h")
local file = assert(io.open(path))
local text = assert(file:read("*a"):match "/%* FFI BEGIN %*/(.*)/%* FFI END %*/", "no FFI marks")
file:close()

print [[
#include <ropelab.h>
#include <stddef.h>
#define KEPT(condition, name) _Static_assert(condition, name " has changed");
#define TYPE(tag, field) __typeof__(((struct tag *)0)->field)
#define KEPT_FIELD(tag, field) \
    KEPT(offsetof(struct old_##tag, field) == offsetof(struct tag, field) && \
         __builtin_types_compatible_p(TYPE(old_##tag, field), TYPE(tag, field)), #tag "." #field)
]]

text = text:gsub("/%*.-%*/", "")

text = text:gsub("enum%s*(%b{});", function(body)
  print("enum " .. body:gsub("%f[%w_]RL_", "OLD_RL_") .. ";")
  for name in body:gmatch "%f[%w_]RL_[%w_]+" do
    if not name:find "_COUNT$" then
      print(('KEPT((int)OLD_%s == (int)%s, "%s")'):format(name, name, name))
    end
  end
  return ""
end)

text = text:gsub("typedef struct ([%w_]+)%s*(%b{})[%w_%s]+;", function(tag, body)
  print(("struct old_%s %s;"):format(tag, body))
  print(('KEPT(sizeof(struct old_%s) == sizeof(%s), "the size of %s")'):format(tag, tag, tag))
  for field in body:gsub("%b[]", ""):gmatch "([%w_]+)%s*[,;]" do
    if field ~= "reserved" then -- new options take its place
      print(("KEPT_FIELD(%s, %s)"):format(tag, field))
    end
  end
  return ""
end)

-- The rest are typedefs and prototypes, which C lets a program repeat only if they agree.
assert(not text:find "{", "the header has a definition that is neither an enum nor a struct")
print(text)
print "void (*functions[])(void) = {"
for name in text:gmatch "(rl_[%w_]+)%s*%(" do
  print(("    (void (*)(void))%s,"):format(name))
end
print "};\nint main(void) { return !functions[0]; }"
