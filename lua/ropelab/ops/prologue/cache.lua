-- Reads a paged cache back, for judging it.
local create = require "ropelab.tensor.create"
local elementwise = require "ropelab.tensor.elementwise"
local errors = require "ropelab.base.errors"
local verdicts = require "ropelab.check.verdict"

local cache = {}

local where = elementwise.where
local TO_BSHD = { sbhd = { 2, 1, 3, 4 }, bhsd = { 1, 3, 2, 4 } }

---@param pages ropelab.Tensor
---@param layout? string
---@return ropelab.Tensor # [slot, head, channel]
local function by_slot(pages, layout)
  pages = #pages.shape == 3 and pages:unsqueeze(3)
    or layout == "hnd" and pages:transpose(2, 3)
    or pages
  local shape = pages.shape
  return pages:reshape { shape[1] * shape[2], shape[3], shape[4] }
end

---@param rows ropelab.Rows
---@param values ropelab.Tensor in the plan's layout
---@return ropelab.Tensor # [token, head, channel], with one sequence after another
local function by_token(rows, values)
  local order = TO_BSHD[rows.layout]
  return (order and values:permute(order) or values):reshape { -1, rows.heads, rows.width }
end

---@param values integer[]
---@param like ropelab.Tensor
---@return ropelab.Tensor
local function indices(values, like)
  return create.tensor(values, { dtype = "i64", device = like.device })
end

---Where tokens share a slot, each element may come from any of them, so the nearest stands for all.
---@param got ropelab.Tensor
---@param answer ropelab.Answer
---@param sharers integer[] their places, from 0
local function settle_race(got, answer, sharers)
  local chosen = indices(sharers, got)
  local want, slack = answer.want:index_select(1, chosen), answer.slack:index_select(1, chosen)
  local stored = got:select(1, sharers[1] + 1):to { dtype = "f64" }
  local miss, own = (want - stored):abs(), { dtype = got.dtype }
  local fits =
    elementwise.minimum((want - slack):to(own):le(stored), (want + slack):to(own):ge(stored))
  fits = elementwise.maximum(fits, elementwise.minimum(want:ne(want), stored:ne(stored)))
  miss = where(fits, -math.huge, where(miss:eq(miss), miss, math.huge))
  local is_nearest = miss:eq(miss:min(1, { keep = true }))
  local nearest = where(is_nearest, want, -math.huge):max(1)
  local widest = where(is_nearest, slack, 0):max(1)
  for _, place in ipairs(sharers) do
    answer.want:select(1, place + 1):copy(nearest)
    answer.slack:select(1, place + 1):copy(widest)
  end
end

---@param rows ropelab.Rows
---@param slot_count integer
---@return integer[] slots those that store, in the order of their tokens
---@return integer[] tokens
---@return table<integer, integer[]> # the places in those lists of each slot
local function read_slots(rows, slot_count)
  local slots, tokens, places = {}, {}, {}
  for token, slot in ipairs(rows.call.t.slots:reshape({ -1 }):totable()) do
    if slot >= slot_count then
      errors.raise(
        "prologue:check: slot %d is past the end of the cache, which has %d",
        slot,
        slot_count
      )
    elseif slot >= 0 then
      places[slot] = places[slot] or {}
      table.insert(places[slot], #slots)
      slots[#slots + 1], tokens[#slots + 1] = slot, token - 1
    end
  end
  return slots, tokens, places
end

---@param rows ropelab.Rows
---@param answer ropelab.Answer for every token
---@return ropelab.Tensor? got what the cache holds for the tokens that store; nil if none does
---@return ropelab.Answer # for those
---@return integer[] # their numbers, from 0
function cache.stored(rows, answer)
  local all = by_slot(rows.call.t[rows.names.cache], rows.call.layout)
  local slots, tokens, places = read_slots(rows, all.shape[1])
  if #slots == 0 then
    return nil, answer, tokens
  end
  local got, chosen = all:index_select(1, indices(slots, all)), indices(tokens, all)
  local own = {
    want = by_token(rows, answer.want):index_select(1, chosen),
    slack = by_token(rows, answer.slack):index_select(1, chosen),
  }
  for _, sharers in pairs(places) do
    if sharers[2] then
      settle_race(got, own, sharers)
    end
  end
  return got, own, tokens
end

---@param rows ropelab.Rows
---@param before ropelab.Tensor what the cache held
---@return integer? # a slot that no token names, and whose bits have changed
function cache.find_stray(rows, before)
  local now, layout = by_slot(rows.call.t[rows.names.cache], rows.call.layout), rows.call.layout
  local _, _, places = read_slots(rows, now.shape[1])
  local idle = {}
  for slot = 0, now.shape[1] - 1 do
    idle[#idle + 1] = not places[slot] and slot or nil
  end
  if #idle == 0 then
    return nil
  end
  local chosen = indices(idle, now)
  local got = now:index_select(1, chosen):bitcast "u8"
  local verdict = verdicts.compare(
    got,
    by_slot(before, layout):index_select(1, chosen):bitcast "u8",
    { atol = 0 }
  )
  return not verdict.ok and idle[verdict.worst.index[1]] or nil
end

return cache
