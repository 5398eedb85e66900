local miscompiled = require "ropelab.miscompiled"

describe("a trace's machine code", function()
  local START, HELPERS = 0x7000, { [0x7000 + 7 - 0x100] = true }
  local CALL_HELPER = "\x31\xF6\xE8\x00\xFF\xFF\xFF"

  local function is_refused(code)
    return miscompiled.has_narrow_exchange(code, START, HELPERS)
  end

  it("is refused when it exchanges half of a helper's result", function()
    assert.is_true(is_refused(CALL_HELPER .. "\x92\x83\xF8\xFF"))
    assert.is_true(is_refused(CALL_HELPER .. "\x48\x89\x44\x24\x10\x89\x54\x24\x08\x92"))
  end)

  it("is kept when the exchange is whole, or the bytes are not such a call", function()
    assert.is_false(is_refused(CALL_HELPER .. "\x48\x92"))
    assert.is_false(is_refused("\x31\xF6\xE8\x01\xFF\xFF\xFF\x92"))
    assert.is_false(is_refused(CALL_HELPER))
    assert.is_false(is_refused "\xE8\x92")
  end)
end)
