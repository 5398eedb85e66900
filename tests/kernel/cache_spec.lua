local helpers = require "kernel.helpers"
local lfs = require "lfs"
local rl = require "ropelab"
local support = require "support"

local FILES = {
  ["k.cu"] = '#include "outer.cuh"\n__global__ void k(T *p) { *p = 1; }\n',
  ["outer.cuh"] = '#include "inner.cuh"\n',
  ["inner.cuh"] = "typedef float T;\n",
  ["make.lua"] = [[
    local options = { file = "k.cu", name = "k", arch = 90 }
    loadstring("local options = ... " .. (os.getenv "CHANGE" or ""))(options)
    local info = require("ropelab").kernel(options):info()
    io.write(info.signature, info.cached and " cached" or "")
  ]],
}

local function make(folder, change)
  local env = support.without_gpu { ROPELAB_CACHE = folder .. "/new/cache", CHANGE = change }
  local result = support.ropelab({ "make.lua" }, { cwd = folder, env = env })
  assert.equal(0, result.status, result.stderr)
  return result.stdout, result.stderr
end

local function entries(folder)
  local paths = {}
  for name in lfs.dir(folder .. "/new/cache") do
    paths[#paths + 1] = name:find "[^.]" and folder .. "/new/cache/" .. name or nil
  end
  return paths
end

describe("the kernel cache", function()
  if not helpers.has_compiler then
    pending "keeps compiled kernels, but this build has no CUDA"
    return
  end

  it("serves another process, until any input changes", function()
    support.with_folder(FILES, function(folder)
      assert.equal("k(f32* p)", (make(folder)))
      assert.equal("k(f32* p) cached", (make(folder)))
      assert.equal("k(f32* p)", (make(folder, "options.arch = 80")))
      assert.equal("k(f32* p)", (make(folder, "options.defines = { N = 1 }")))
      assert.equal("k(f32* p)", (make(folder, "options.options = { '--use_fast_math' }")))
      support.write(folder .. "/inner.cuh", "typedef int   T;\n")
      assert.equal("k(i32* p)", (make(folder)))
    end)
  end)

  it("sees edits in one process, however the header is named", function()
    for _, line in ipairs { '#include "outer.cuh"', "#include <inner.cuh>", "#include HEADER" } do
      support.with_folder(FILES, function(folder)
        local file = support.write(folder .. "/k.cu", line .. "\n__global__ void k(T *p) {}")
        local options = { file = file, name = "k", arch = 90, defines = { HEADER = '"inner.cuh"' } }
        options.include_dirs = line:find "<" and { folder } or nil
        assert.equal("k(f32* p)", rl.kernel(options):info().signature)
        support.write(folder .. "/inner.cuh", "typedef int   T;\n")
        assert.equal("k(i32* p)", rl.kernel(options):info().signature)
      end)
    end
  end)

  it("rebuilds a damaged entry", function()
    support.with_folder(FILES, function(folder)
      make(folder)
      local path = entries(folder)[1]
      local whole = support.read(path)
      local flipped = whole:gsub("\127ELF", "\127ELG")
      for _, damaged in ipairs { "", whole:sub(1, -10), flipped } do
        support.write(path, damaged)
        assert.equal("k(f32* p)", (make(folder)))
      end
      assert.equal("k(f32* p) cached", (make(folder)))
    end)
  end)

  it("is filled by several processes at once", function()
    support.with_folder(FILES, function(folder)
      local env = support.without_gpu { ROPELAB_CACHE = folder .. "/new/cache" }
      local shell = 'for i in 1 2 3 4; do "$0" make.lua & done; wait'
      local result = support.execute(
        { "sh", "-c", shell, support.binary },
        { cwd = folder, env = env }
      )
      assert.equal("", result.stderr)
      assert.equal(("k(f32* p)"):rep(4), (result.stdout:gsub(" cached", "")))
      assert.equal(1, #entries(folder))
    end)
  end)

  it("warns and goes on where it cannot write", function()
    support.with_folder(FILES, function(folder)
      support.write(folder .. "/new", "a file")
      local stdout, stderr = make(folder)
      assert.equal("k(f32* p)", stdout)
      assert.matches("kernels are not cached", stderr)
    end)
  end)
end)
