-- Runs the manual's examples: every Lua block, and the others that need no build or installation.
local kernels = require "kernel.helpers"
local manual = require "support.manual"
local support = require "support"

local BIN = support.binary:match "^(.*)/"
local TUTORIAL, ROPE_KERNEL = "docs/getting-started/tutorial.md", "docs/guides/rope-kernel.md"

-- The pages whose Lua is not run as a bare `ropelab example.lua`.
local SPECIAL = {
  ["README.md"] = {
    { "example.lua", "--device", "cuda", tag = "#cuda", block = 1, prints = "^ok: .*GB/s" },
    { "example.lua", block = 2 },
  },
  [TUTORIAL] = {
    {
      "example.lua",
      "--device",
      "cuda",
      tag = "#cuda",
      cuda_file = "layernorm.cu",
      prints = "^ok: .*12 trials, 0 rejected.*one for all.*\nok: ",
    },
  },
  ["docs/getting-started/command-line.md"] = { { "example.lua", "512", "--device", "cpu" } },
  ["docs/guides/explain.md"] = { { "example.lua", shows_failure = true } },
  ["docs/reference/kernels.md"] = { { "example.lua", "--device", "cuda", tag = "#cuda" } },
  ["docs/reference/launchers.md"] = { { "example.lua", "--device", "cuda", tag = "#cuda" } },
  ["docs/guides/testing.md"] = {
    { "test", "example.lua", "--exclude-tags=cuda" },
    { "test", "example.lua", "--tags=cuda", tag = "#cuda" },
  },
  [ROPE_KERNEL] = {
    {
      "example.lua",
      "--device",
      "cuda",
      tag = "#cuda",
      cuda_file = "my_rope.cu",
      prints = "cause: correct.*14 trials, 0 rejected.*one for all.*\nok: [^\n]*\n$",
    },
  },
}

local function succeeds(result)
  assert.equal(0, result.status, result.stdout .. result.stderr)
  return result.stdout
end

-- Runs lines of shell on the CPU, in a new folder that holds `files`.
local function shell(lines, files, env)
  env = support.without_gpu(env)
  env.PATH = BIN .. ":" .. os.getenv "PATH"
  return support.with_folder(files, function(folder)
    return succeeds(support.execute({ "sh", "-ec", lines }, { cwd = folder, env = env }))
  end)
end

local function skip_without(program)
  if support.execute({ "sh", "-c", "command -v " .. program }).status ~= 0 then
    pending("needs " .. program)
  end
end

describe("the manual's links", function()
  it("lead to files and headings that exist", function()
    local broken, count = {}, 0
    for _, page in ipairs(manual.pages()) do
      for _, link in ipairs(manual.links(page)) do
        count = count + 1
        if not manual.resolves(link) then
          broken[#broken + 1] = ("%s: %s#%s"):format(page, link.path, link.anchor or "")
        end
      end
    end
    assert.equal("", table.concat(broken, "\n"))
    assert.is_true(count > #manual.pages())
    assert.is_false(manual.resolves { path = "docs/absent.md" })
    assert.is_false(manual.resolves { path = "README.md", anchor = "absent" })
  end)

  it("list every page in the README's table, the tutorial first", function()
    local listed = { "README.md" }
    local readme = support.read(support.tests .. "/../README.md")
    for path in readme:match("\n## Documentation\n.*"):gmatch "\n| %b[]%(([^)]*)%)" do
      listed[#listed + 1] = path
    end
    assert.equal(TUTORIAL, listed[2])
    table.sort(listed)
    assert.same(manual.pages(), listed)
  end)
end)

describe("the manual's Lua", function()
  local covered = {}
  for _, page in ipairs(manual.pages()) do
    covered[page] = #manual.blocks(page, "lua") > 0
    for _, run in ipairs(covered[page] and (SPECIAL[page] or { { "example.lua" } }) or {}) do
      it(("runs in %s %s"):format(page, run.tag or ""), function()
        local files = { ["example.lua"] = manual.script(page, "lua", run.block) }
        if run.cuda_file then
          files[run.cuda_file] = manual.script(page, "cuda")
        end
        local options = { files = files, env = { ROPELAB_CACHE = "cache" } }
        local printed = succeeds(support.ropelab(run, options))
        -- A verdict that is only printed leaves the exit status alone.
        assert.equal(run.shows_failure == true, printed:find "FAILED" ~= nil, printed)
        if run.prints then
          assert.matches(run.prints, printed)
        end
      end)
    end
  end

  it("is found in the README and in each special page", function()
    assert.is_true(covered["README.md"])
    for page in pairs(SPECIAL) do
      assert.is_true(covered[page], page)
    end
  end)

  it("compiles, with its kernels, where there is no GPU to run it", function()
    for _, page in ipairs { "README.md", TUTORIAL, ROPE_KERNEL } do
      assert(loadstring(manual.script(page, "lua")))
    end
    if not kernels.has_compiler then
      pending "this build has no CUDA"
    end
    local function store_bits(source, name, defines)
      return kernels.compile(source, name, { defines = defines }):info().store_bits
    end
    assert.equal(
      32,
      store_bits(manual.script("README.md", "lua", 1):match "%[%[(.*)%]%]", "swiglu")
    )
    assert.equal(16, store_bits(manual.script(TUTORIAL, "cuda"), "layernorm<__nv_bfloat16, 8>"))
    local defines = { THREADS = 32, HEADS = 4 }
    assert.equal(32, store_bits(manual.script(ROPE_KERNEL, "cuda"), "my_rope", defines))
  end)

  it("takes under 40 lines in the tutorial, blank ones included", function()
    local lines = 0
    for _, block in ipairs(manual.blocks(TUTORIAL, "lua")) do
      lines = lines + support.count(block.code, "\n")
    end
    assert.is_true(lines > 0 and lines < 40, lines .. " lines")
  end)

  it("gives the REPL's transcript", function()
    local transcript = "\n" .. manual.blocks("docs/getting-started/repl.md", "")[1].code
    local typed = {}
    local printed = transcript:gsub("\n> ([^\n]*)", function(line)
      typed[#typed + 1] = line .. "\n"
      return ""
    end)
    assert.equal(printed, "\n" .. shell("ropelab <typed", { typed = table.concat(typed) }))
  end)
end)

describe("the manual's other examples", function()
  local CONFIG = manual.blocks("docs/guides/models.md", "lua")[1].code
  local SWEEP = [[
    local rl = require "ropelab"
    rl.sweep {
      name = "quick",
      defaults = { heads = 1 },
      vary = { seq = { 2, 4 } },
      grid = { dtype = { "f32", "bf16" } },
      case = rl.rope_case { impls = { "fused" } },
      budget_us = 100,
    }
  ]]

  it("print and time a model's plan", function()
    local lines = "ropelab config.lua\n" .. manual.script("docs/guides/models.md", "sh")
    local shown = manual.blocks("docs/guides/models.md", "")[1].code
    assert.equal(shown, shell(lines, { ["config.lua"] = CONFIG }):sub(1, #shown))
  end)

  it("explain saved tensors", function()
    local save = [[
      local rl = require "ropelab"
      local x = rl.randn { 1, 4, 8, 128 }
      rl.save("x.npy", x)
      rl.save("y.npy", rl.rope({ head_dim = 128, base = 500000, layout = "bhsd" }):forward(x))
      rl.save("run.safetensors", { q = x, q_out = rl.rope_from_config("config.json"):forward(x) })
    ]]
    local lines = "ropelab save.lua\n" .. manual.script("docs/guides/explain.md", "sh")
    shell(lines, { ["save.lua"] = CONFIG .. save })
  end)

  it("explain tensors as models hold them", function()
    local save = [[
      local rl = require "ropelab"
      local rope, ids = rl.rope_from_config "config.json", rl.arange(3, { dtype = "i64" }) + 5
      local q, cos, sin = rl.randn { 1, 3, 2, 128 }, rl.rope({ head_dim = 128 }):tables(8)
      local function rotated(plan)
        return plan:forward(q, { positions = ids })
      end
      rl.save("run.safetensors", { q = q, q_out = rotated(rope):transpose(2, 3), ids = ids })
      rl.save("q.npy", q:reshape { 3, 256 })
      rl.save("q_out.npy", rotated(rl.rope { head_dim = 128 }):reshape { 3, 256 })
      rl.save("cache.npy", rl.cat { cos, sin })
      rl.save("ids.npy", ids)
    ]]
    local lines = "ropelab save.lua\n" .. manual.script("docs/guides/dumps.md", "sh")
    shell(lines, { ["save.lua"] = CONFIG .. save })
  end)

  it("merge and compare results files", function()
    local prepare = [[
      for i in 1 2; do ropelab sweep.lua --shard $i/2 --out shard-$i.jsonl; done
      ropelab sweep.lua --out run.jsonl
      cp run.jsonl old.jsonl
      cp run.jsonl new.jsonl
    ]]
    local check = "grep -q '<svg' report.html\ngrep -q '<svg' seq.svg"
    shell(
      prepare .. manual.script("docs/guides/reports.md", "sh") .. check,
      { ["sweep.lua"] = SWEEP }
    )
  end)

  it("read a results file in Python", function()
    skip_without "python3"
    local code = manual.script("docs/reference/results-file.md", "python")
      .. "assert len(rows) == 4"
    local lines = "ropelab sweep.lua --out night.jsonl\npython3 example.py"
    shell(lines, { ["sweep.lua"] = SWEEP, ["example.py"] = code })
  end)

  it("call the C library", function()
    skip_without "cc"
    if support.sanitized then
      pending "needs a library that is not sanitised"
    end
    local program = [[
      #include <ropelab.h>
      #include <stdio.h>
      int main(void) {
          enum { batch = 1, seq = 2, heads = 1, device = RL_CPU };
          uint16_t data[2 * 128] = {[128] = 0x3f80}; /* 1, at position 1 */
          void *stream = NULL;
          %s
          rl_rope_destroy(rope);
          return data[128] != 0x3f0a; /* cos 1 */
      }
    ]]
    local lines = [[
      cc app.c -I"$P/include" -L"$P/lib" -L"$P" -lropelab -Wl,-rpath,"$P/lib:$P"
      ./a.out
    ]]
    local files = { ["app.c"] = program:format(manual.script("docs/guides/c-library.md", "c")) }
    shell(lines, files, { P = support.prefix })
  end)
end)
