-- Races ropelab against other RoPE kernels: python -m ropelab peers.lua --help
local argparse = require "argparse"
local print_summary = require "summary"
local rl = require "ropelab"

-- stylua: ignore
local PEERS = {
  "eager", "compile", "liger", "liger_strided", "triton", "flashinfer", "flash_attn",
  "transformer_engine",
}
local US_FOR_A_SAMPLE, CPU_SEQ, CPU_BATCH = 10000, 8, 2

local LARGE = { seq = 4096, batch = 16, heads = 32, head_dim = 128, rotary = 1, dtype = "bf16" }
local SERVED = { seq = 8192, batch = 1, kv_heads = 8, inplace = true }
local ROWS = {
  { "f32", LARGE, { dtype = "f32" } },
  { "bf16", LARGE, {} },
  { "f32_half", LARGE, { dtype = "f32", rotary = 0.5 } },
  { "bf16_half", LARGE, { rotary = 0.5 } },
  { "dim_512", LARGE, { dtype = "f32", head_dim = 512 } },
  { "heads_8", LARGE, { dtype = "f32", heads = 8 } },
  { "one_head", LARGE, { seq = 65536, batch = 8, heads = 1, head_dim = 64 } },
  { "grouped", SERVED, {} },
  { "partial_80", SERVED, { kv_heads = 32, head_dim = 80, rotary = 32 / 80 } },
  { "partial_256", SERVED, { heads = 16, kv_heads = 16, head_dim = 256, rotary = 64 / 256 } },
}
for _, tokens in ipairs { 1, 32, 256, 512, 2048 } do
  ROWS[#ROWS + 1] =
    { "tokens_" .. tokens, SERVED, { seq = tokens, positions = "ids", past = 4096 } }
end

local row_names, problems = {}, {}
for i, row in ipairs(ROWS) do
  local problem = {}
  for _, part in ipairs { LARGE, row[2], row[3] } do
    for key, value in pairs(part) do
      problem[key] = value
    end
  end
  if rl.default_device() == "cpu" then
    problem.seq, problem.batch = math.min(problem.seq, CPU_SEQ), math.min(problem.batch, CPU_BATCH)
  end
  row_names[i], problems[row[1]] = row[1], problem
end

local parser = argparse("peers.lua", "Times ropelab beside other RoPE kernels.")
parser:help_max_width(100)

---@param flag string
---@param known string[]
local function add_names(flag, known)
  local listed = table.concat(known, ",")
  parser
    :option(flag, "of " .. listed:gsub(",", ", "), listed)
    :show_default(false)
    :convert(function(text)
      local names, seen = {}, {}
      for name in (text .. ","):gmatch "(.-)," do
        if not ("," .. listed .. ","):find("," .. name .. ",", 1, true) then
          return nil, ("%s: '%s' is not one of %s"):format(flag, name, listed)
        end
        names[#names + 1], seen[name] = not seen[name] and name or nil, true
      end
      return names
    end)
end

add_names("--rows", row_names)
add_names("--peers", PEERS)
parser:flag("--backward", "time the backward pass")
parser:option("--samples", "sample each for this many times 10 ms", "15", tonumber)
parser:option("--seconds", "start no row after this long", nil, tonumber)
parser:flag("--other-build", "time the library of the folder in ROPELAB_HOME, in place of fused")
local parsed, options = parser:pparse(arg)
if not parsed or options.samples < 1 then
  io.stderr:write(parsed and "--samples must be at least 1" or options, "\n")
  os.exit(2)
end

local now = rl.python "time:monotonic"
local began = now()

local impls = options.other_build and { "ropelab", "overlap" } or { "fused" }
table.move(options.peers, 1, #options.peers, #impls + 1, impls)
for _, name in ipairs(impls) do
  local is_present, why_not = name == "fused", nil
  if not is_present then
    is_present, why_not =
      assert(loadfile(assert(package.searchpath("register", package.path))))(name)
  end
  if not is_present then
    rl.register_rope(name, {
      forward = error,
      backward = error,
      supports = function()
        return false, why_not
      end,
    })
  end
end
local rope_case = rl.rope_case { impls = impls, overlap = not options.other_build }

---@param p table a problem
---@return string
local function show_shape(p)
  local heads = p.kv_heads and ("(%d+%d)"):format(p.heads, p.kv_heads) or p.heads
  return ("%dx%dx%sx%d %s"):format(p.seq, p.batch, heads, p.head_dim, p.dtype)
    .. (p.rotary < 1 and (", %.0f rotated"):format(p.rotary * p.head_dim) or "")
    .. (p.inplace and ", in place" or "")
    .. (p.positions and ", ids" or "")
end

local points, direction = {}, options.backward and "backward" or "forward"
for i, name in ipairs(options.rows) do
  points[i], problems[name].direction =
    { row = name, shape = show_shape(problems[name]) }, direction
end

local results = rl.sweep {
  name = "peers, " .. direction,
  points = points,
  case = function(point)
    if options.seconds and now() - began > options.seconds then
      return { impls = { [impls[1]] = error }, skip = { [impls[1]] = "not run, for lack of time" } }
    end
    return rope_case(problems[point.row])
  end,
  budget_us = options.samples * US_FOR_A_SAMPLE,
}
os.exit(print_summary(results, impls[1], options.peers) and 0 or 1)
