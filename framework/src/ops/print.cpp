#include <iostream>
#include <sstream>
#include <switchyard/ops/control_flow.hpp>

#include "ops/registry.hpp"
#include "runtime/kernel.hpp"

namespace switchyard {
namespace detail {
namespace {

void print_kernel(Kernel& k) {
  // One write, so that the lines of several threads do not mix.
  std::ostringstream line;
  line << k.attributes().text << ' ' << borrow_array(k.in(0)) << '\n';
  std::clog << line.str();
}

const OpDef print_op{.name = "print",
                     .flags = is_view | is_unfoldable | is_pinned,
                     .infer = same_shape,
                     .kernel = print_kernel,
                     .gradient = pass_gradient};

}  // namespace

OpList print_ops() { return {&print_op}; }

}  // namespace detail

using namespace detail;

Tensor ops::print(const std::string& message, const Tensor& x) {
  return with_mask(apply(print_op, {x}, {.text = message}), mask_of(x));
}

}  // namespace switchyard
