-- Where the mismatches are.
local case = require "ropelab.ops.rope.explain.case"
local create = require "ropelab.tensor.create"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"

---Counts of mismatches at each index of each dimension.
---@class ropelab.MismatchProfile
---@field batch integer[]
---@field position integer[] by the token's place in its sequence, or among the packed tokens
---@field head integer[]
---@field channel integer[]
---@field map number[][] the share that is wrong, in bands of positions by bands of channels

local profile = {}

local MAP_ROWS, MAP_COLUMNS = 8, 64

---Calls `visit` with each element of a dense f64 tensor, and its index from 0.
---@param tensor ropelab.Tensor
---@param visit fun(value: number, index: integer)
function profile.each(tensor, visit)
  local host = tensor:to { device = "cpu" }
  local values = ffi.cast("double *", handle.of(case.WHERE, "counts", host).data)
  for index = 0, host:numel() - 1 do
    visit(values[index], index)
  end
  host:free()
end

---@param subject ropelab.ExplainCase
---@param bound table
---@return ropelab.Verdict
---@return ropelab.Tensor wrong dense, in the case's layout: 1 at each mismatch
function profile.mark(subject, bound)
  local wrong = create.empty(subject.x.shape, { dtype = "bf16", device = subject.x.device })
  return case.judge(subject, bound, wrong), wrong
end

---@param grid ropelab.Tensor counts by position and channel
---@param each integer the elements behind one count
---@return number[][]
local function draw_map(grid, each)
  local seq, channels = unpack(grid.shape)
  local rows, columns = math.min(seq, MAP_ROWS), math.min(channels, MAP_COLUMNS)
  local map = {}
  for row = 1, rows do
    local first = math.floor((row - 1) * seq / rows)
    local length = math.floor(row * seq / rows) - first
    local counts = grid:narrow(1, first + 1, length):sum(1):totable()
    map[row] = profile.bands(counts, columns, each * length)
  end
  return map
end

---Pools counts into a few bands.
---@param counts number[]
---@param bands integer
---@param each number the elements behind one count
---@return number[] # the share that is wrong in each band
function profile.bands(counts, bands, each)
  local shares = {}
  for band = 1, bands do
    local first, last =
      math.floor((band - 1) * #counts / bands) + 1, math.floor(band * #counts / bands)
    local total = 0
    for i = first, last do
      total = total + counts[i]
    end
    shares[band] = total / (each * (last - first + 1))
  end
  return shares
end

---@param wrong ropelab.Tensor
---@param layout string
---@return ropelab.MismatchProfile
function profile.of(wrong, layout)
  local marks = case.as_bshd(wrong, layout)
  local grid, rows = marks:sum { 1, 3 }, marks:sum { 2, 4 }
  return {
    batch = rows:sum(2):totable(),
    position = grid:sum(2):totable(),
    head = rows:sum(1):totable(),
    channel = grid:sum(1):totable(),
    map = draw_map(grid, rows:numel()),
  }
end

return profile
