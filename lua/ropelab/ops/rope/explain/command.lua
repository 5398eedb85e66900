-- The command `ropelab explain`.
local argparse = require "argparse"
local files = require "ropelab.files"
local native = require "ropelab.base.native"
local validate = require "ropelab.base.validate"
local json = require "ropelab.base.json"
local model = require "ropelab.ops.rope.model"
local plans = require "ropelab.ops.rope.plan"
local reference = require "ropelab.ops.rope.reference"
local tensor = require "ropelab.tensor"
local status = require "ropelab.base.status"

-- How each option's text becomes a value, and whether the plan or the call takes it.
local PLAN = {
  head_dim = "number",
  rotary_dim = "number",
  rotary_offset = "number",
  pairing = "word",
  layout = "word",
  base = "number",
  scaling = "json",
  seq_len = "number",
  inv_freq = "values",
  freqs = "values",
  cos = "values",
  sin = "values",
  cos_sin = "values",
  angles = "word",
  amplitude = "number",
  sections = "values",
  section_order = "word",
  layer_type = "word",
}
local CALL = {
  positions = "values",
  offset = "values",
  cu_seqlens = "values",
  cp = "values",
  arithmetic = "word",
  atol = "number",
  rtol = "number",
}

local HELP = [[
Usage: ropelab explain X Y [OPTIONS]

Says whether Y is the RoPE of X and, if not, why. X and Y are FILE.npy or
FILE.safetensors:NAME. The exit status is 1 if Y fails the check, and 2 if the
options are wrong or do not fit the tensors.

   --model config.json   take the plan from a model, with --layer-type if need be
   --backward            Y is a gradient

The other options are those of rl.rope and rope:check, with hyphens. head_dim
defaults to the last dimension of X, and the layout to bshd, or thd for three
dimensions.

   numbers   --head-dim --rotary-dim --rotary-offset --base --amplitude
             --seq-len --atol --rtol
   words     --pairing --layout --angles --section-order --arithmetic
   N,N,...   --offset --positions --cu-seqlens --cp --sections --inv-freq
   or files  --freqs --cos --sin --cos-sin
   JSON      --scaling '{"type": "linear", "factor": 4}']]

---@param name string
---@return string
local function flag_of(name)
  return "--" .. name:gsub("_", "-")
end

---Calls a function whose refusal of its arguments means that the command line is wrong.
---@param body function
---@param ... any
---@return any
local function as_usage(body, ...)
  native.last_status = native.C.RL_ERROR_ARGUMENT -- stays so if Lua refuses them
  local ok, result = pcall(body, ...)
  if not ok and native.last_status == native.C.RL_ERROR_ARGUMENT then
    status.stop(status.USAGE, "%s", result)
  end
  return ok and result or error(result, 0)
end

---@param path string
---@return ropelab.Tensor
local function load_tensor(path)
  local loaded = files.load(path)
  if tensor.is_tensor(loaded) then
    return loaded --[[@as ropelab.Tensor]]
  end
  local names = validate.sorted_keys(loaded)
  if #names ~= 1 then
    local listed = table.concat(names, ", ", 1, math.min(#names, 12))
    status.stop(status.USAGE, "explain: name one tensor, as in %s:NAME; it holds %s", path, listed)
  end
  return loaded[names[1]]
end

---@param name string
---@param kind string
---@param text string
---@return any
local function convert(name, kind, text)
  if kind == "word" then
    return text
  elseif kind == "json" then
    return as_usage(json.decode, text, flag_of(name))
  elseif kind == "values" and text:lower():find "%.[ns]%a" then
    return load_tensor(text)
  end
  local numbers = {}
  for item in (text .. ","):gmatch "(.-)," do
    numbers[#numbers + 1] = tonumber(item)
    if not tonumber(item) or kind == "number" and #numbers > 1 then
      local expected = kind == "number" and "a number" or "numbers or a tensor's file"
      status.stop(status.USAGE, 'explain: %s must be %s, got "%s"', flag_of(name), expected, text)
    end
  end
  return (kind == "number" or name == "offset" and #numbers == 1) and numbers[1] or numbers
end

---@param kinds table<string, string>
---@param given table
---@return table
local function read_options(kinds, given)
  local options = {}
  for name, kind in pairs(kinds) do
    options[name] = given[name] and convert(name, kind, given[name])
  end
  return options
end

---@param args string[]
---@return table
local function parse(args)
  local parser = argparse("ropelab explain"):add_help(false)
  parser:argument("files"):args "*"
  parser:flag "-h --help"
  parser:flag "--backward"
  parser:option "--model"
  for name in pairs(validate.set(PLAN, CALL)) do
    parser:option(flag_of(name))
  end
  local joined = {}
  for i, word in ipairs(args) do -- argparse would take a negative number for an option
    local negative = i > 1 and word:find "^%-%d" and args[i - 1]:find "^%-%-[^=]*$"
    joined[#joined + (negative and 0 or 1)] = negative and args[i - 1] .. "=" .. word or word
  end
  local ok, given = parser:pparse(joined)
  if not ok or not given.help and #given.files ~= 2 then
    local problem = ok and "it takes two tensors, X and Y" or given
    status.stop(status.USAGE, "explain: %s\nSee ropelab explain --help.", problem)
  elseif given.layer_type and not given.model then
    status.stop(status.USAGE, "explain: --layer-type needs --model")
  end
  return given
end

---@param args string[]
---@return integer
local function run(args)
  local given = parse(args)
  if given.help then
    print(HELP)
    return status.OK
  end
  local x, y = load_tensor(given.files[1]), load_tensor(given.files[2])
  local plan, call = read_options(PLAN, given), read_options(CALL, given)
  plan.layout = plan.layout or #x.shape == 3 and "thd" or "bshd"
  plan.head_dim = plan.head_dim or not given.model and x.shape[#x.shape] or nil
  call.backward = given.backward
  local rope = given.model and model.read("explain", given.model, plan, "--layer-type").rope
    or as_usage(plans.make, "explain", plan)
  as_usage(reference.check, "explain", rope, x, y, call)
  local explanation = rope:explain(x, y, call)
  print(rope)
  print(explanation)
  return explanation.ok and status.OK or status.FAILED
end

---@type ropelab.Command
return {
  name = "explain",
  usage = "X Y [OPTIONS]",
  summary = "is Y the RoPE of X, and if not, why",
  own_help = true,
  run = run,
}
