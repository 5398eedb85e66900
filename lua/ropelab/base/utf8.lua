-- Makes users' text valid UTF-8, since one stray byte makes a whole document unreadable.
local utf8 = {}

local REPLACEMENT = "\239\191\189"

-- Well-formed UTF-8: no overlong form, no surrogate, nothing past U+10FFFF.
local SEQUENCES = {
  "^[\194-\223][\128-\191]",
  "^\224[\160-\191][\128-\191]",
  "^[\225-\236\238\239][\128-\191][\128-\191]",
  "^\237[\128-\159][\128-\191]",
  "^\240[\144-\191][\128-\191][\128-\191]",
  "^[\241-\243][\128-\191][\128-\191][\128-\191]",
  "^\244[\128-\143][\128-\191][\128-\191]",
}

---@param value string
---@param replace? fun(byte: string): string what stands for a stray byte; by default U+FFFD
---@return string # valid text is unchanged
function utf8.mend(value, replace)
  if not value:find "[\128-\255]" then
    return value
  end
  local mended = value:gsub("[\128-\255][\128-\191]*", function(bytes)
    local valid
    for _, pattern in ipairs(SEQUENCES) do
      valid = valid or bytes:match(pattern)
    end
    valid = valid or ""
    return valid .. bytes:sub(#valid + 1):gsub(".", replace or REPLACEMENT)
  end)
  return mended
end

---@param byte string
---@return string
local function spell_byte(byte)
  return ("\\x%02X"):format(byte:byte())
end

---@param value string
---@return string # with each stray byte written as `\xE9`
function utf8.spell(value)
  return utf8.mend(value, spell_byte)
end

return utf8
