-- Reasons to doubt a time. A warning is the string "name: explanation", so scripts can match names.
local warnings = {}

-- What is wrong, then what to do. No figures, so that a report can count equal warnings.
local EXPLANATIONS = {
  cached = "args are too small for their copies to overflow the cache; "
    .. "use larger ones, or cold mode, to time the memory",
  faster_than_memory = "the bytes moved faster than memory allows; "
    .. "check bytes, and use steady mode with every tensor in args",
  host_bound = "the call waited for the GPU or was slow to issue, so host time is included; "
    .. "remove the wait, or use steady mode",
  launch_blocking = "CUDA_LAUNCH_BLOCKING makes every launch wait, so host time is included; "
    .. "unset it",
  launch_bound = "an empty kernel takes over half as long in this mode; "
    .. "give the call more work, or read the time as latency",
  no_copy = "the copy to compare with could not be timed; free some memory",
  noisy = "the samples vary widely or their median is uncertain; "
    .. "raise budget_us, or quieten the machine",
  outside_args = "the call touches a large tensor that is not in args, and may find it in cache; "
    .. "pass it in args",
  shared_gpu = "another process is using this GPU; stop it, or pick another with --device",
  speed_changed = "the device was slower than usual, or changed speed between samples; "
    .. "stop what else uses it, and time again",
  throttled = "the GPU lowered its clock for power or heat; "
    .. "let it cool, and trust ratios over times",
  timed_apart = "the finalists did not fit in memory together, so each was timed alone; "
    .. "drift may decide a close race, so lower finalists or free some memory",
  unchecked = "the case has no check, so the results may be wrong; give it one",
  vacuous = "the check could not have failed on these inputs; "
    .. "use other inputs, or a tighter tolerance",
}

---@param list string[]
---@param name string
---@return string? # the list's warning of that name
function warnings.find(list, name)
  for _, warning in ipairs(list) do
    if warning:sub(1, #name + 1) == name .. ":" then
      return warning
    end
  end
end

---Adds a warning to a list, unless it is there already.
---@param list string[]
---@param name string
---@param explanation? string for one that has several causes
function warnings.add(list, name, explanation)
  if not warnings.find(list, name) then
    list[#list + 1] = name .. ": " .. (explanation or EXPLANATIONS[name])
  end
end

return warnings
