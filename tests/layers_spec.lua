-- The structure that docs/reference/architecture.md describes.
local lfs = require "lfs"
local support = require "support"

-- From the bottom. In an inner list, a part may also use those before it.
local LUA_LAYERS = {
  { { "base" } },
  { { "tensor" } },
  { { "check" }, { "timing" }, { "kernel" }, { "files" } },
  { { "results", "report" } },
  { { "sweep", "tune" } },
  { { "operator" }, { "python" } },
  { { "ops.rope", "ops.prologue", "ops" } },
  { { "ropelab" } },
  { { "testing", "repl", "cli" } },
}

-- The folders that each may include from, beside itself and ropelab.h.
local C_LAYERS = {
  ["src"] = {},
  ["src/core"] = {},
  ["src/timing"] = { "core" },
  ["src/jit"] = { "core" },
  ["src/host"] = { "core", "jit" },
  ["kernels/cpu"] = { "core" },
  ["kernels/cuda"] = { "core" },
  ["src/ops/rope"] = { "core" },
  ["kernels/cpu/rope"] = { "core", "cpu", "ops/rope" },
  ["kernels/cuda/rope"] = { "core", "cuda", "ops/rope" },
  ["src/ops/prologue"] = { "core", "ops/rope" },
  ["kernels/cpu/prologue"] = { "core", "cpu/rope", "ops/prologue" },
  ["kernels/cuda/prologue"] = { "core", "cuda", "cuda/rope", "ops/prologue" },
}

local OPERATORS = { "rope", "prologue" }
local FROM_THE_HOST = { ["ropelab.host"] = true, ["ropelab.declarations"] = true }

local places = {}
for level, layer in ipairs(LUA_LAYERS) do
  for _, chain in ipairs(layer) do
    for rank, part in ipairs(chain) do
      places[part] = { level = level, chain = chain, rank = rank }
    end
  end
end

local function place_of(module)
  local part = module:match "^ropelab%.(ops%.[^.]+)" or module:match "^ropelab%.([^.]+)" or module
  return places[part]
end

local function may_use(user, used)
  return used.level < user.level or used.chain == user.chain and used.rank <= user.rank
end

local function operator_named(text)
  for _, name in ipairs(OPERATORS) do
    if text:lower():find("%f[%a]" .. name .. "%f[%A]") then
      return name
    end
  end
end

local function find_cycles(graph, complain)
  local state = {}
  local function visit(module, path)
    if state[module] == "open" then
      complain("a cycle: %s", path)
    elseif not state[module] then
      state[module] = "open"
      for _, used in ipairs(graph[module] or {}) do
        visit(used, path .. " > " .. used)
      end
      state[module] = "done"
    end
  end
  for module in pairs(graph) do
    visit(module, module)
  end
end

local function collect(find)
  local faults = {}
  find(function(template, ...)
    faults[#faults + 1] = template:format(...)
  end)
  table.sort(faults)
  return faults
end

-- Any string that names a module counts, so a require inside a function or a pcall does too.
local function lua_faults(sources)
  return collect(function(complain)
    local graph = {}
    for module, text in pairs(sources) do
      local own, code = place_of(module), text:gsub("%-%-[^\n]*", "")
      graph[module] = {}
      for _, used in code:gmatch "([\"'])(ropelab%.[%w_.]*)%1" do
        if not FROM_THE_HOST[used] and used ~= module then
          table.insert(graph[module], used)
        end
      end
      if code:find "require[%s(,]*[\"']ropelab[\"']" and module ~= "ropelab" then
        table.insert(graph[module], "ropelab")
      end
      for _, used in ipairs(own and graph[module] or {}) do
        if not (sources[used] and place_of(used) and may_use(own, place_of(used))) then
          complain("%s requires %s", module, used)
        end
      end
      if not own then
        complain("%s is in no layer", module)
      elseif own.level < places.ops.level and operator_named(text) then
        complain("%s names %s", module, operator_named(text))
      end
    end
    find_cycles(graph, complain)
  end)
end

local function c_faults(sources)
  return collect(function(complain)
    for path, text in pairs(sources) do
      local folder = path:match "^(.*)/"
      local allowed = { [folder:match "^%w+/(.*)" or ""] = true, [""] = true }
      for _, other in ipairs(C_LAYERS[folder] or {}) do
        allowed[other] = true
      end
      for header in text:gmatch '#%s*include%s*"([^"]+)"' do
        if not allowed[header:match "^(.*)/" or ""] then
          complain("%s includes %s", path, header)
        end
      end
      if not C_LAYERS[folder] then
        complain("%s is in no layer", path)
      elseif folder ~= "src/host" and text:find '#%s*include%s*[<"]l[au][aux]' then
        complain("%s includes Lua", path)
      elseif folder ~= "src" and not operator_named(folder) and operator_named(text) then
        complain("%s names %s", path, operator_named(text))
      end
    end
  end)
end

describe("the Lua library", function()
  local function sources_with(additions)
    local sources = {}
    for module, text in pairs(require("ropelab.host").sources()) do
      sources[module] = module:find "^ropelab" and not FROM_THE_HOST[module] and text or nil
    end
    for module, text in pairs(additions) do
      sources[module] = (sources[module] or "") .. text
    end
    return sources
  end

  it("keeps to its layers", function()
    assert.same({}, lua_faults(sources_with {}))
  end)

  local PLANTED = {
    { "ropelab.base.errors", 'require "ropelab.tensor"', "errors requires ropelab.tensor" },
    {
      "ropelab.timing",
      "local function f() require('ropelab.files') end",
      "requires ropelab.files",
    },
    { "ropelab.sweep", 'pcall(require, "ropelab.tune")', "requires ropelab.tune" },
    { "ropelab.report", 'local _ = package.loaded["ropelab.repl"]', "requires ropelab.repl" },
    { "ropelab.ops.rope", 'require "ropelab"', "ropelab.ops.rope requires ropelab\n" },
    { "ropelab.report", 'require("ropelab.ops." .. name)', "requires ropelab.ops.\n" },
    { "ropelab.base.errors", 'require "ropelab.base.validate"', "a cycle" },
    { "ropelab.sweep", "local rope_case", "ropelab.sweep names rope" },
    { "ropelab.extras", "", "ropelab.extras is in no layer" },
  }
  for _, planted in ipairs(PLANTED) do
    local module, code, fault = unpack(planted)
    it(("is faulted for `%s` in %s"):format(code, module), function()
      local faults = table.concat(lua_faults(sources_with { [module] = code }), "\n") .. "\n"
      assert.matches(fault, faults, 1, true)
    end)
  end
end)

describe("the C library", function()
  local ROOT = support.tests .. "/../"

  local function read_all(folder, sources)
    for name in lfs.dir(ROOT .. folder) do
      local path = folder .. "/" .. name
      if name:find "%.c?u?h?$" and name:find "^%w" then
        sources[path] = support.read(ROOT .. path)
      elseif name:find "^%w" and lfs.attributes(ROOT .. path, "mode") == "directory" then
        read_all(path, sources)
      end
    end
    return sources
  end

  it("keeps to its layers", function()
    if not lfs.attributes(ROOT .. "src") then
      pending "needs the source tree"
    end
    local sources = read_all("kernels", read_all("src", {}))
    assert.is_string(sources["kernels/cuda/rope/fused.cu"])
    assert.same({}, c_faults(sources))
  end)

  it("is faulted for what is planted", function()
    assert.same(
      {
        "kernels/cpu/a.c includes cuda/kernels.cuh",
        "src/core/a.c includes ops/rope/plan.h",
        "src/core/a.c names rope",
        "src/extras/a.c is in no layer",
        "src/jit/a.c includes Lua",
      },
      c_faults {
        ["kernels/cpu/a.c"] = '#include "cuda/kernels.cuh"',
        ["src/core/a.c"] = '#include "ops/rope/plan.h"',
        ["src/extras/a.c"] = "",
        ["src/jit/a.c"] = "#include <lauxlib.h>",
      }
    )
  end)
end)
