local json = require "ropelab.base.json"
local refuses = require "support.refuses"
local rl = require "ropelab"
local support = require "support"
local errors = require "ropelab.base.errors"

local helpers = {}

function helpers.with_config(config, body)
  local text = type(config) == "string" and config or json.encode(config)
  return support.with_folder({ ["config.json"] = text }, function(folder)
    return body(folder .. "/config.json")
  end)
end

-- Gives the plan, and what was said on standard error.
function helpers.read_warned(config, options)
  local warn, said = errors.warn, ""
  errors.warn = function(...)
    said = said .. string.format(...)
  end
  local ok, rope = pcall(helpers.with_config, config, function(path)
    return rl.rope_from_config(path, options)
  end)
  errors.warn = warn
  return assert(ok, rope) and rope, said
end

function helpers.read(config, options)
  return (helpers.read_warned(config, options))
end

function helpers.assert_refused(text, config, options)
  helpers.with_config(config, function(path)
    refuses(text, function()
      rl.rope_from_config(path, options)
    end)
  end)
end

function helpers.summary(rope)
  return { rope.head_dim, rope.rotary_dim, rope.rotary_offset, rope.pairing, rope.base }
end

return helpers
