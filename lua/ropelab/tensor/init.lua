-- Tensors. Each of these modules adds its methods to the one class.
require "ropelab.tensor.data"
require "ropelab.tensor.elementwise"
require "ropelab.tensor.format"
require "ropelab.tensor.gather"
require "ropelab.tensor.matmul"
require "ropelab.tensor.reduce"
require "ropelab.tensor.views"

return { is_tensor = require("ropelab.tensor.handle").is_tensor }
