local helpers = require "kernel.helpers"
local refuses = require "support.refuses"
local rl = require "ropelab"
local support = require "support"

-- Prints each row as "n status", then whose sources its own process compiled, then the inputs.
local SCRIPT = [[
  local rl, ffi, nvrtc = require "ropelab", require "ffi", require "ropelab.kernel.nvrtc"
  ffi.cdef "int raise(int);"
  local own, inputs, compile_here = {}, {}, nvrtc.kernel
  function nvrtc.kernel(job)
    own[#own + 1] = job.defines:match "%d+"
    return compile_here(job)
  end
  local function compile(n)
    local source = "// \xe9\n__global__ void k(int *x) { static_assert(N != 13); *x = N; }"
    return rl.kernel { source = source, name = "k", arch = 90, defines = { N = n },
      compiler = "nvrtc" }
  end
  local function plain(_, candidate)
    inputs[candidate.n] = inputs[candidate.n] or {}
    table.insert(inputs[candidate.n], rl.rand { 1 }:sum())
    compile(candidate.n)
    return { impls = { idle = function() end } }
  end
  local options = { space = { n = { 1, 2, 3 } }, compile_jobs = 3, case = plain, finalists = 1 }
  CHANGE
  options.budget_us = 100
  local tuned = rl.tune(options)
  for _, row in ipairs(tuned.rows) do
    io.write(row.params.candidate.n, " ", row.status, row.registers and "" or " bare", ", ")
  end
  print("compiled here: " .. table.concat(own, " "))
  print(tuned.rejected[1] and tuned.rejected[1].reason, unpack(inputs[1] or {}))]]

local function tune(change, cache)
  local result = support.ropelab({ "t.lua" }, {
    files = { ["t.lua"] = SCRIPT:gsub("CHANGE", change), file = "" },
    env = support.without_gpu { ROPELAB_CACHE = cache or "cache" },
  })
  assert.equal(0, result.status, result.stderr)
  local outcome, rest = result.stdout:match "^([^\n]*)\n(.*)"
  return outcome, rest, result.stderr
end

describe("compiling in parallel", function()
  it("refuses a bad number of jobs", function()
    refuses("compile_jobs must be", function()
      rl.tune { space = { n = { 1 } }, case = print, compile_jobs = 0 }
    end)
  end)

  if not helpers.has_compiler then
    pending "needs a build with CUDA"
    return
  end

  it("leaves only a faulty source to the search's own process, and keeps the inputs", function()
    local outcome, rest = tune "options.space.n = { 1, 13, 2, 3, 4 }"
    assert.equal("1 ok, 13 error bare, 2 ok, 3 ok, 4 ok, compiled here: 13", outcome)
    assert.matches("static assertion failed", rest)
    local serial, input = tune "options.compile_jobs = 1"
    assert.equal("1 ok, 2 ok, 3 ok, compiled here: 1 2 3", serial)
    input = input:match "^nil\t(%S+)"
    assert.matches(("\t%s\t%s"):format(input, input), rest, 1, true)
  end)

  it("reaches each source that an operator prepares", function()
    local outcome = tune [[
      local copy = rl.operator {
        name = "copy",
        params = { size = 4 },
        inputs = function(p) return { x = { p.size } } end,
        outputs = function(p) return { y = { p.size } } end,
        reference = function(t) return { y = t.x } end,
      }
      copy:register("mine", {
        prepare = function(p) return { compile(p.config.n), compile(p.config.n + 20) } end,
        run = function(t) t.y:copy(t.x) end,
      })
      options.case = copy:case()]]
    assert.equal("1 ok, 2 ok, 3 ok, compiled here: ", outcome)
  end)

  it("raises nothing that the script could catch", function()
    local outcome = tune [[
      options.case = function(...) return select(2, assert(pcall(plain, ...))) end]]
    assert.equal("1 ok, 2 ok, 3 ok, compiled here: 1 2 3", outcome)
  end)

  it("rejects only the candidate that crashes", function()
    local outcome = tune [[
      options.case = function(point, candidate)
        return candidate.n == 2 and ffi.C.raise(9) or plain(point, candidate)
      end]]
    assert.matches("^1 ok, 2 crashed bare, 3 ok, ", outcome)
  end)

  it("gives up where the cache cannot be written", function()
    local change = "options.compile_jobs, options.space.n = 2, { 1, 2, 3, 4 }"
    local outcome, _, stderr = tune(change, "file/cache")
    assert.matches("^1 ok, 2 ok, 3 ok, 4 ok, compiled here: 1 2 3 4", outcome)
    assert.equal(3, support.count(stderr, "kernels are not cached"))
  end)
end)
