-- Compares and fills spans of bytes, a word at a time.
local compare = require("ropelab.check.verdict").compare
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local native = require "ropelab.base.native"
local storage = require "ropelab.tensor.storage"

ffi.cdef "int memcmp(const void *, const void *, size_t);"

local WORD_BYTES = 8
local EXACT = { atol = 0, rtol = 0 }

---@param bytes ropelab.Tensor that start at a whole word
---@return ropelab.Tensor words as far as they fill them
---@return ropelab.Tensor rest
local function split_words(bytes)
  local count = math.floor(bytes:numel() / WORD_BYTES)
  local words = bytes:narrow(1, 1, count * WORD_BYTES)
  local view = handle.of("guard", "bytes", words)
  view.dtype, view.shape[0] = native.C.RL_I64, count
  return words, bytes:narrow(1, count * WORD_BYTES + 1, bytes:numel() % WORD_BYTES)
end

---Most calls damage nothing, and on the CPU memcmp shows that far sooner than a comparison does.
---@param bytes ropelab.Tensor
---@param expected ropelab.Tensor as many bytes, or one word to repeat
---@return boolean # false also where it cannot tell
local function is_same_on_cpu(bytes, expected)
  local count = bytes:numel()
  if bytes.device ~= "cpu" or count == 0 then
    return false
  end
  local data = ffi.cast("const char *", handle.of("guard", "bytes", bytes).data)
  local period = math.min(count, expected:numel())
  return ffi.C.memcmp(data, handle.of("guard", "expected", expected).data, period) == 0
    and ffi.C.memcmp(data, data + period, count - period) == 0
end

---Unlike a comparison of values, this tells -0 from 0, and one NaN from another.
---@param bytes ropelab.Tensor
---@param expected ropelab.Tensor as many bytes, or one word to repeat
---@return integer? # the place of a byte that differs, from 0
local function find_change(bytes, expected)
  if is_same_on_cpu(bytes, expected) then
    return nil
  end
  local words, rest = split_words(bytes)
  local expected_words, expected_rest = split_words(expected)
  local repeated, place = expected_words:expand(words.shape), nil
  local verdict = compare(words, repeated, EXACT)
  if verdict.mismatches > 0 then
    local word = verdict.worst.index[1] - 1
    local got = bytes:narrow(1, word * WORD_BYTES + 1, WORD_BYTES)
    local want = expected:narrow(1, word * WORD_BYTES % expected:numel() + 1, WORD_BYTES)
    place = word * WORD_BYTES + compare(got, want, EXACT).worst.index[1] - 1
  elseif rest:numel() > 0 then
    verdict = compare(rest, expected_rest, EXACT)
    place = not verdict.ok and words:nbytes() + verdict.worst.index[1] - 1 or nil
  end
  storage.free { words, rest, expected_words, expected_rest, repeated }
  return place
end

---@param bytes ropelab.Tensor that start at a whole word
---@param mark ropelab.Tensor
local function paint(bytes, mark)
  local words, rest = split_words(bytes)
  local word, nothing = split_words(mark)
  local start = mark:narrow(1, 1, rest:numel())
  storage.free { words:copy(word), rest:copy(start), word, nothing, start }
end

---The change that is nearest one end. It costs many comparisons, so ask only after a failure.
---@param bytes ropelab.Tensor of whole words, some of which differ from the mark
---@param mark ropelab.Tensor
---@param from_end? boolean
---@return integer # its place, from 0
local function nearest_change(bytes, mark, from_end)
  local start, length = 0, bytes:numel()
  while length > 1 do
    local unit = length > WORD_BYTES and WORD_BYTES or 1
    local half = math.floor(length / unit / 2) * unit
    local at = from_end and start + length - half or start
    local part = bytes:narrow(1, at + 1, half)
    local want = mark:narrow(1, at % WORD_BYTES + 1, math.min(half, WORD_BYTES))
    if unit > 1 and find_change(part, mark) or unit == 1 and not compare(part, want, EXACT).ok then
      start, length = at, half
    else
      start, length = from_end and start or start + half, length - half
    end
    storage.free { part, want }
  end
  return start
end

return {
  WORD_BYTES = WORD_BYTES,
  find_change = find_change,
  nearest_change = nearest_change,
  paint = paint,
}
