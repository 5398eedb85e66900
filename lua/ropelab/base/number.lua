-- Numbers as people read them.
local number = {}

---At least three significant digits, with an exponent only for the very small.
---@param value number
---@return string
function number.significant(value)
  local size = math.abs(value)
  if size * 0 ~= 0 then
    return tostring(value)
  elseif size > 0 and size < 0.001 then
    return ("%.2e"):format(value)
  end
  -- The margin keeps 9.996, which rounds up, from showing as 10.00.
  local decimals = size == 0 and 0 or 2 - math.floor(math.log10(size / 0.9995))
  return ("%%.%df"):format(decimals > 0 and decimals or 0):format(value)
end

---As `tostring`, but an integer of up to 64 bits, such as a seed, keeps all its digits.
---@param value number
---@return string
function number.plain(value)
  return value % 1 == 0 and math.abs(value) <= 2 ^ 64 and ("%.0f"):format(value) or tostring(value)
end

return number
