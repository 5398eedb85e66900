-- Judges what a prologue's call wrote for one of Q, K and V.
local cache = require "ropelab.ops.prologue.cache"
local dtypes = require "ropelab.base.dtype"
local elementwise = require "ropelab.tensor.elementwise"
local ffi = require "ffi"
local reference = require "ropelab.ops.prologue.reference"
local validate = require "ropelab.base.validate"
local verdicts = require "ropelab.check.verdict"

local C = require("ropelab.base.native").C

---An output beside its answer.
---@class ropelab.Judged: ropelab.Answer
---@field name string
---@field got ropelab.Tensor
---@field tokens? integer[] for a cache: the token of each row, from 0

local judge = {}

local where = elementwise.where

---@param dtype string
---@return number # the distance between its subnormals
local function least_step(dtype)
  ---@type any
  local info = ffi.new "rl_dtype_info"
  C.rl_dtype_describe(dtypes.id(dtype), info)
  return 2 ^ (info.min_exponent + 1 - info.precision)
end

---@param judged ropelab.Judged
---@return ropelab.Verdict
function judge.output(judged)
  local got, want, slack, dtype = judged.got, judged.want, judged.slack, judged.got.dtype
  slack = where(slack:lt(math.huge), slack, 0)
  local options = { atol = slack + least_step(dtype), ulps = 0.5, equal_nan = true }
  if dtypes.size(dtype) == 1 then -- any code between those of the interval's ends is right
    local most, to_code = dtypes.TRAITS[dtype].most, { dtype = dtype }
    local low, high = (want - slack):to(to_code), (want + slack):to(to_code)
    want = where(want:eq(want), want:clamp(-most, most), want)
    local room =
      where(want:le(got), high:to { dtype = "f64" } - want, want - low:to { dtype = "f64" })
    options = { atol = where(room:gt(0), room, 0), equal_nan = true }
  end
  local verdict = verdicts.compare(got, want, options)
  local index = judged.tokens and verdict.worst and verdict.worst.index
  if index then
    index[1] = judged.tokens[index[1]] + 1
  end
  return verdict
end

---@param rows ropelab.Rows
---@param answer ropelab.Answer
---@param which "scale"|"cache_scale"
---@return ropelab.Answer
local function scaled(rows, answer, which)
  local scale = rows:scale(which)
  return scale and { want = answer.want / scale, slack = (answer.slack / scale):abs() } or answer
end

---@param rows ropelab.Rows
---@param arithmetic string
---@return ropelab.Judged[]
function judge.pair_up(rows, arithmetic)
  local t, names, list = rows.call.t, rows.names, {}
  ---@param name string
  ---@param got? ropelab.Tensor
  ---@param answer ropelab.Answer
  ---@param tokens? integer[]
  local function add(name, got, answer, tokens)
    list[#list + 1] = got
      and { name = name, got = got, want = answer.want, slack = answer.slack, tokens = tokens }
  end
  if rows.x:numel() == 0 then
    return list
  elseif t[names.dy] then
    local answers = reference.backward(rows, arithmetic)
    for _, name in ipairs(validate.sorted_keys(answers)) do
      add(name, t[name], answers[name])
    end
  elseif t[names.out] or t[names.cache] then
    local answer = reference.forward(rows, arithmetic)
    add(names.out, t[names.out], t[names.out] and scaled(rows, answer, "scale") or answer)
    if t[names.cache] then
      add(names.cache, cache.stored(rows, scaled(rows, answer, "cache_scale")))
    end
  end
  return list
end

return judge
