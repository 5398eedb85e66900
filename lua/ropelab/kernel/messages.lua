-- What the compilers say, cut down to what helps.
local declared = require "ropelab.kernel.declared"
local errors = require "ropelab.base.errors"

local messages = {}

local MAX_DIAGNOSTICS, MAX_LINES, MAX_COLUMNS = 3, 24, 400
local TORCH_ADVICE = ": those of torch.utils.cpp_extension.include_paths(), and that of Python.h"

---@param line string
---@return boolean
local function starts_diagnostic(line)
  return line:find "^%S.-: [%a ]*error" ~= nil or line:find "^%S.-: warning" ~= nil
end

---@param text string
---@return string # its first few diagnostics, since the rest mostly follow from those
local function shorten(text)
  local kept, count, left_out = {}, 0, 0
  for line in (text .. "\n"):gmatch "([^\n]*)\n" do
    local starts = starts_diagnostic(line)
    count = count + (starts and 1 or 0)
    if count <= MAX_DIAGNOSTICS and #kept < MAX_LINES then
      kept[#kept + 1] = #line > MAX_COLUMNS and line:sub(1, MAX_COLUMNS) .. "..." or line
    elseif starts then
      left_out = left_out + 1
    end
  end
  kept[#kept + 1] = left_out > 0 and ("and %d more"):format(left_out) or nil
  return (table.concat(kept, "\n"):gsub("%s+$", ""))
end

---@param log string
---@return string # without the assembler's statistics, and with places written as `file:line:`
local function tidy(log)
  local text = ("\n" .. log)
    :gsub("\nptxas info[^\n]*", "")
    :gsub("\n[ptxas. ]+%d+ bytes stack[^\n]*", "")
    :gsub("\nRemark: The warnings can be[^\n]*", "")
    :gsub("\n%d+ errors? detected in the compilation[^\n]*", "")
  return (text:gsub("\n(%S[^\n]-)%((%d+)%): ", "\n%1:%2: "):gsub("^%s+", ""))
end

---@param log string of a compilation that succeeded
---@return string # empty without any
function messages.warnings(log)
  return shorten(tidy(log))
end

---@param log string
---@return string? # the first line that reports an error at some place
function messages.first_error(log)
  for line in tidy(log):gmatch "[^\n]+" do
    if line:find "^%S.-:%d+: [%a ]*error" then
      return line
    end
  end
end

---Whether the source compiled, and only the name of the kernel did not. Both compilers are made to
---report that at the place which NVRTC gives it.
---@param log string
---@return boolean
function messages.blame_name(log)
  return (messages.first_error(log) or ""):find "^__nv_name_map" ~= nil
end

---Raises the error of a compilation that failed.
---@param job ropelab.CompileJob
---@param log string
---@param texts? string[] the source and its headers
---@param without_nvcc? string why nvcc could not take over from NVRTC
function messages.fail(job, log, texts, without_nvcc)
  local what, first = job.path or "the source", messages.first_error(log)
  if first and messages.blame_name(log) then
    local template = '%s: name "%s" must be one __global__ function of %s, with any template '
      .. "arguments: %s\n%s"
    local reason = shorten(first:match "error[^:]*: (.*)" or first)
    errors.raise(
      template,
      job.where,
      job.name,
      what,
      reason,
      declared.advice(job.name, texts or {})
    )
  end
  local note = without_nvcc and "\nnvcc could not take over: " .. shorten(without_nvcc) or ""
  local place, header = (first or ""):match "^(.-:%d+)[:%d]* fatal error: (.-): No such file"
  if not header then
    place, header = (first or ""):match '^(.-:%d+): .- open source file "(.-)"'
  end
  if header then
    local template = '%s: %s: the header "%s" was not found; add the folder that holds it to '
      .. "include_dirs%s"
    local other = job.compiler == "nvrtc" and ', or use compiler = "nvcc" for a host header'
      or header:find "^torch/" and TORCH_ADVICE
      or ""
    errors.raise(template, job.where, place, header, other .. note)
  end
  local text = tidy(log)
  -- Warnings would crowd the error out, and errors in the name follow from those before them.
  text = text:sub(first and not first:find ":%d+:%d+: " and text:find(first, 1, true) or 1)
  text = shorten((text:gsub("\n__nv_name_map.*", "")))
  local plain_arch = log:match "not supported on %.target '(sm_%d+)'"
  local advice = plain_arch
      and tonumber(plain_arch:sub(4)) >= 90
      and ('\nif the code is for this architecture alone, pass arch = "%sa"'):format(plain_arch)
    or ""
  errors.raise("%s: %s does not compile:\n%s%s", job.where, what, text, advice .. note)
end

return messages
