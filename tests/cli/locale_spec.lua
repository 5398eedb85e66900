-- Few machines have a locale with decimal commas installed, so this spec builds a small one.
local support = require "support"

local DEFINITION = [[
LC_NUMERIC
decimal_point "<U002C>"
thousands_sep "<U002E>"
grouping 3;3
END LC_NUMERIC
]]

local function ascii_charmap()
  local lines = { "<code_set_name> ASCII", "<escape_char> /", "CHARMAP" }
  for code = 0, 127 do
    lines[#lines + 1] = ("<U%04X> /x%02x"):format(code, code)
  end
  return table.concat(lines, "\n") .. "\nEND CHARMAP\n"
end

-- The script adopts the locale, as a library that it loads might, and proves that C follows it.
local SCRIPT = [[
  local ffi, rl = require "ffi", require "ropelab"
  ffi.cdef "int snprintf(char *, size_t, const char *, ...);"
  assert(os.setlocale("", "numeric"), "the locale was not built")
  local sample = ffi.new "char[8]"
  ffi.C.snprintf(sample, 8, "%.1f", 1.5)
  assert(ffi.string(sample) == "1,5")

  local rope = rl.rope_from_config "config.json"
  print(rope.base, rope.rotary_dim)
  rl.save("x.npy", rl.tensor { 0.25 })
  rl.save("x.safetensors", { x = rl.load "x.npy" })
  print(rl.load("x.safetensors").x:get(1))
  rl.sweep {
    grid = { share = { 0.25 } },
    mode = "wall",
    budget_us = 1000,
    case = function()
      local function fill(x) x:fill(1) end
      return { args = { rl.zeros { 4 } }, inouts = { 1 }, impls = { fill = fill } }
    end,
  }
  local results = rl.load_results "out.jsonl"
  print(results.rows[1].params.share, results.rows[1].median_us > 0)
  for _, format in ipairs { "csv", "json", "markdown", "html" } do
    results:print { format = format, file = "report." .. format }
  end
]]

local CONFIG = [[{ "model_type": "gpt_neox", "hidden_size": 64, "num_attention_heads": 2,
  "rotary_emb_base": 10000.5, "rotary_pct": 0.5 }]]

describe("in a locale with decimal commas", function()
  local has_localedef = support.execute({ "localedef", "--version" }).status == 0
  local check = has_localedef and it or pending

  check("files are read and written with points", function()
    local files = { ["main.lua"] = SCRIPT, ["config.json"] = CONFIG }
    files.definition, files.charmap = DEFINITION, ascii_charmap()
    support.with_folder(files, function(folder)
      -- Its status is no guide: it warns of each category that the definition leaves out.
      local build = { "localedef", "-c", "-f", "./charmap", "-i", "./definition", "./commas" }
      support.execute(build, { cwd = folder })
      local env = { LOCPATH = folder, LC_NUMERIC = "commas", LC_ALL = false }
      local args = { "main.lua", "--out", "out.jsonl", "--set", "share=0.75", "--device", "cpu" }
      local result = support.ropelab(args, { cwd = folder, env = env })
      assert.equal("10000.5\t16\n0.25\n0.75\ttrue\n", result.stdout, result.stderr)
      assert.equal(0, result.status, result.stderr)
      for _, name in ipairs {
        "out.jsonl",
        "report.csv",
        "report.json",
        "report.markdown",
        "report.html",
      } do
        local text = support.read(folder .. "/" .. name)
        assert.matches("0.75", text, 1, true)
        assert.not_matches("%f[%d]0,75%f[%D]", text)
      end
    end)
  end)
end)
