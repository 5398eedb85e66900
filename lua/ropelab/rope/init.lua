-- RoPE plans. Each of these modules adds its methods to the one class.
require "ropelab.explain"
require "ropelab.rope.apply"
require "ropelab.rope.reference"
require "ropelab.rope.tabulate"

return { new = require("ropelab.rope.plan").new }
