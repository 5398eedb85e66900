-- Reasons to doubt a time. A warning is the string "name: explanation", so scripts can match names.
local warnings = {}

local EXPLANATIONS = {
  cached = "args are too small for their copies to overflow the cache",
  host_bound = "the call waited for the GPU or was slow to issue, so host time is included",
  no_copy = "the copy to compare with could not be timed",
  noisy = "the median is uncertain by more than 5%",
  outside_args = "the call touches a large tensor that is not in args, and may find it in cache",
  unchecked = "the case has no check, so the results may be wrong",
}

---Adds a warning to a list, unless it is there already.
---@param list string[]
---@param name string
function warnings.add(list, name)
  local warning = name .. ": " .. EXPLANATIONS[name]
  for _, present in ipairs(list) do
    if present == warning then
      return
    end
  end
  list[#list + 1] = warning
end

return warnings
