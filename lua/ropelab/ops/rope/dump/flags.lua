-- The options of `ropelab explain`: from words to values, and advice back to words.
local argparse = require "argparse"
local errors = require "ropelab.base.errors"
local files = require "ropelab.files"
local handle = require "ropelab.tensor.handle"
local json = require "ropelab.base.json"
local status = require "ropelab.base.status"
local validate = require "ropelab.base.validate"

local flags = {}

local WHERE = "explain"
local MAX_VALUES_SHOWN = 256

-- How each option's text becomes a value, by what takes it.
flags.PLAN = {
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
  section_freqs = "word",
  xpos = "json",
  layer_type = "word",
  tower = "word",
}
flags.CALL = {
  positions = "values",
  grid = "grid",
  offset = "values",
  cu_seqlens = "values",
  cp = "values",
  arithmetic = "word",
  atol = "number",
  rtol = "number",
}

flags.HELP = [[
Usage: ropelab explain X Y [OPTIONS]

Says whether Y is the RoPE of X and, if not, why. X and Y are FILE.npy,
FILE.npz:NAME or FILE.safetensors:NAME. The exit status is 1 if Y fails the
check, and 2 if an input cannot be read, or the options do not fit it.

   --model PATH       take the plan from a model's config or folder, with
                      --layer-type and --tower if need be
   --backward         Y is a gradient; --forward undoes this
   --y-layout LAYOUT  where Y has X's shape but not its layout
   --y-order PAIRING  where Y's pairs are stored in another pairing's order
   --format json      print the explanation as one JSON object

The other options are those of rl.rope and rope:check, with hyphens, and the
value none removes one. head_dim defaults to the last dimension of X, and the
layout to bshd. A tensor may lack its batch, and may end in heads * head_dim.

   numbers   --head-dim --rotary-dim --rotary-offset --base --amplitude
             --seq-len --atol --rtol
   words     --pairing --layout --angles --section-order --section-freqs
             --arithmetic
   N,N,...   --offset --positions --cu-seqlens --cp --sections --inv-freq
   or files  --freqs (also complex) --cos --sin --cos-sin
   JSON      --scaling '{"type": "linear", "factor": 4}' --xpos '{"center": 0}'
             --grid '{"shape": [4, 6], "prefix": 1}', or just --grid 4,6]]

---@param name string
---@return string
local function flag_of(name)
  return "--" .. name:gsub("_", "-")
end

---@param name string
---@param kind string
---@param text string
---@return any
---@return boolean? complex
local function convert(name, kind, text)
  if text == "none" then
    return false
  elseif kind == "word" then
    return text
  elseif kind == "json" or kind ~= "number" and text:find "^%s*[%[{]" then
    return json.decode(text, flag_of(name))
  end
  local numbers, all = {}, true
  for item in (text .. ","):gmatch "(.-)," do
    numbers[#numbers + 1], all = tonumber(item), all and tonumber(item) ~= nil
  end
  if not all and kind == "values" and text:find "[./]%a" then
    return files.load_one(WHERE, text)
  elseif not all or kind == "number" and #numbers > 1 then
    local expected = { number = "a number", values = "numbers or a tensor's file" }
    validate.fail(WHERE, flag_of(name), expected[kind] or "sizes or JSON", text)
  end
  return kind == "grid" and { shape = numbers }
    or (kind == "number" or name == "offset" and #numbers == 1) and numbers[1]
    or numbers
end

---@param kinds table<string, string>
---@param given table what `parse` gave
---@return table options `false` where the word was none
---@return table<string, boolean> complex which of them were complex in their files
function flags.read(kinds, given)
  local options, complex = {}, {}
  for _, name in ipairs(validate.sorted_keys(kinds)) do
    if given[name] then
      options[name], complex[name] = convert(name, kinds[name], given[name])
    end
    local is_table = name == "freqs" or name:find "^cos" or name == "sin"
    if is_table and options[name] and not handle.is_tensor(options[name]) then
      validate.fail(WHERE, flag_of(name), "a tensor's file", given[name])
    elseif complex[name] and not is_table then
      errors.raise("%s: %s cannot be complex", WHERE, flag_of(name))
    end
  end
  return options, complex
end

---@param args string[]
---@return table
function flags.parse(args)
  local parser = argparse("ropelab explain"):add_help(false)
  parser:argument("files"):args "*"
  parser:flag "-h --help"
  parser:flag("--backward")
  parser:flag("--forward"):target("backward"):action "store_false"
  for name in pairs(validate.set(flags.PLAN, flags.CALL, { "model", "y_layout", "y_order" })) do
    parser:option(flag_of(name))
  end
  local joined = {}
  for i, word in ipairs(args) do -- argparse would take a negative number for an option
    local negative = i > 1 and word:find "^%-%.?%d" and args[i - 1]:find "^%-%-[^=]*$"
    joined[#joined + (negative and 0 or 1)] = negative and args[i - 1] .. "=" .. word or word
  end
  local ok, given = parser:pparse(joined)
  if not ok or not given.help and #given.files ~= 2 then
    local problem = ok and "it takes two tensors, X and Y" or given
    status.stop(status.USAGE, "explain: %s\nSee ropelab explain --help.", problem)
  elseif (given.layer_type or given.tower) and not given.model then
    status.stop(
      status.USAGE,
      "explain: %s needs --model",
      given.tower and "--tower" or "--layer-type"
    )
  end
  return given
end

---@param value any
---@return any # with lists for tensors, and no metatables
function flags.plain(value)
  if handle.is_tensor(value) then
    return value:totable()
  elseif type(value) ~= "table" then
    return value
  end
  local copy = {}
  for key, inner in pairs(value) do
    copy[key] = flags.plain(inner)
  end
  return copy
end

---@param value any
---@return string? # one word of a shell; nil if it would be too long to read
local function word_of(value)
  if type(value) == "string" or value == false then
    return value or "none"
  elseif handle.is_tensor(value) and value:numel() > MAX_VALUES_SHOWN then
    return nil
  end
  local text = json.encode(flags.plain(value))
  if select(2, text:gsub(",", "")) > MAX_VALUES_SHOWN then
    return nil
  end
  return text:match "^%[([-+%de.]+,[-+%de.,]+)%]$"
    or tonumber(text) and text
    or "'" .. text:gsub("'", [['\'']]) .. "'"
end

---The words that make ropelab agree with Y, when added to the command line.
---@param changes { option: string, value: any }[] an explanation's
---@param measured? table likewise
---@return string? # nil if there are none, or a change has no words
function flags.advice(changes, measured)
  local words = {}
  for i, change in ipairs(changes) do
    local name = change.option
    local word = (flags.PLAN[name] or flags.CALL[name]) and word_of(change.value)
    words[i] = name == "backward" and (change.value and "--backward" or "--forward")
      or word and flag_of(name) .. " " .. word
    if not words[i] then
      return nil
    end
  end
  if measured and measured.stored then
    words[#words + 1] = ("--pairing %s --y-order %s"):format(measured.pairing, measured.stored)
  end
  return words[1] and table.concat(words, " ")
end

return flags
