-- Reads a paged cache back, for judging it.
local create = require "ropelab.tensor.create"
local elementwise = require "ropelab.tensor.elementwise"
local errors = require "ropelab.base.errors"
local gather = require "ropelab.tensor.gather"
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

---@param values integer[]|integer[][]
---@param like ropelab.Tensor
---@return ropelab.Tensor
local function indices(values, like)
  return create.tensor(values, { dtype = "i64", device = like.device })
end

---Where tokens share a slot, each element may come from any of them, so the nearest stands for all.
---@param got ropelab.Tensor
---@param answer ropelab.Answer
---@param sharers integer[][] for some slots with equally many tokens: their places, from 0
---@return ropelab.Tensor want a row for each of those slots
---@return ropelab.Tensor slack
local function settle_races(got, answer, sharers)
  local chosen = indices(sharers, got):view { -1 }
  local shape = { #sharers, #sharers[1], got.shape[2], got.shape[3] }
  local want = answer.want:index_select(1, chosen):view(shape)
  local slack = answer.slack:index_select(1, chosen):view(shape)
  local stored = got:index_select(1, chosen):view(shape):to { dtype = "f64" }
  local miss, own = (want - stored):abs(), { dtype = got.dtype }
  local fits =
    elementwise.minimum((want - slack):to(own):le(stored), (want + slack):to(own):ge(stored))
  fits = elementwise.maximum(fits, elementwise.minimum(want:ne(want), stored:ne(stored)))
  miss = where(fits, -math.huge, where(miss:eq(miss), miss, math.huge))
  local is_nearest = miss:eq(miss:min(2, { keep = true }))
  return where(is_nearest, want, -math.huge):max(2), where(is_nearest, slack, 0):max(2)
end

---@param got ropelab.Tensor
---@param answer ropelab.Answer
---@param places table<integer, integer[]>
---@return ropelab.Answer # in which the tokens of one slot have one answer
local function settle(got, answer, places)
  local by_count, source, next_row = {}, {}, got.shape[1]
  for _, sharers in pairs(places) do
    source[sharers[1] + 1] = sharers[1]
    if sharers[2] then
      by_count[#sharers] = by_count[#sharers] or {}
      table.insert(by_count[#sharers], sharers)
    end
  end
  if not next(by_count) then
    return answer
  end
  local wants, slacks = { answer.want }, { answer.slack }
  for _, slots in pairs(by_count) do
    wants[#wants + 1], slacks[#slacks + 1] = settle_races(got, answer, slots)
    for _, sharers in ipairs(slots) do
      for _, place in ipairs(sharers) do
        source[place + 1] = next_row
      end
      next_row = next_row + 1
    end
  end
  local chosen = indices(source, got)
  return {
    want = gather.cat(wants, 1):index_select(1, chosen),
    slack = gather.cat(slacks, 1):index_select(1, chosen),
  }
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
  return got, settle(got, own, places), tokens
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
