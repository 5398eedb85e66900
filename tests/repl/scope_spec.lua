local support = require "support"

describe("a local in the REPL", function()
  for title, case in pairs {
    ["lasts, and is no global"] = { "local a = 1\na, _G.a", "1\tnil" },
    ["may be one of several"] = { "local a, b, c = unpack { 1, 2 }\na, b, c", "1\t2\tnil" },
    ["hides a global even when nil"] = { "a = 1\nlocal a\na, _G.a", "nil\t1" },
    ["may be a recursive function"] = {
      "local function f(n)\nreturn n < 2 and 1 or n * f(n - 1)\nend\nf(4), _G.f",
      "24\tnil",
    },
    ["may share its line"] = { "x = 1 local a = x or 5; local b = a + 1;\na, b", "1\t2" },
    ["is shared with closures, both ways"] = {
      "local n = 0; function up() n = n + 1 return n end\nup()\nn\nn = 10\nup()",
      "1\n1\n11",
    },
    ["is new when declared again"] = {
      "local a = 1\nfunction old() return a end\nlocal a = a + 1\na, old()",
      "2\t1",
    },
    ["stays inside an inner block"] = {
      "do local a = 1 end for b = 1, 2 do local c = b end\na, b, c",
      "nil\tnil\tnil",
    },
    ["is not seen in strings or comments"] = {
      "local s = 'local a = 1 b' .. [[ local c\nlocal d ]] -- local e = 1 f\ns, a, e",
      "local a = 1 b local c\nlocal d \tnil\tnil",
    },
    ["outlasts a later error"] = { "local a = 1 error 'x' local b = 2\na, b", "1\tnil" },
    ["is untouched by a failed declaration"] = { "local a = 1\nlocal a = error 'x'\na", "1" },
    ["outlasts a return"] = { "local a = 1.e1 return a + 1\na", "11\n10" },
    ["works with goto"] = { "local n = 0 ::a:: n = n + 1 if n < 3 then goto a end\nn", "3" },
    ["lets go of its old value"] = {
      "local a = {}\nweak = setmetatable({ a }, { __mode = 'v' })\nlocal a\n"
        .. "do collectgarbage() end\n#weak",
      "0",
    },
  } do
    it(title, function()
      local result = support.ropelab({}, { stdin = case[1] })
      assert.equal(case[2] .. "\n", result.stdout, result.stderr)
    end)
  end

  it("may be one of more than a Lua function can hold", function()
    local lines = { "local v0 = 0" }
    for index = 1, 300 do
      lines[#lines + 1] = ("local v%d = v%d + 1"):format(index, index - 1)
    end
    local stdin = table.concat(lines, "\n") .. "\nv1 + v300"
    assert.equal("301\n", support.ropelab({}, { stdin = stdin }).stdout)
  end)
end)
