#include <iostream>
#include <sstream>
#include <switchyard/ops/control_flow.hpp>

#include "core/escaped.hpp"
#include "kernels/kernel.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

struct PrintSpec {
  std::string message{};

  void fields(AttributeFields& f) { f(message); }
};

void print_kernel(Kernel& k) {
  // One write, so that the lines of several threads do not mix.
  std::ostringstream line;
  line << escaped_controls(k.attributes<PrintSpec>().message, "\t\n") << ' '
       << borrow_array(k.in(0)) << '\n';
  std::clog << line.str();
}

constinit const OpDef print_op{.name = "print",
                               .flags = is_view | is_unfoldable | is_pinned | has_effect,
                               .saved = &saved_as<PrintSpec>,
                               .infer = same_shape,
                               .kernel = print_kernel,
                               .gradient = pass_gradient,
                               .row_wise = never_row_wise};

}  // namespace

OpList print_ops() { return {&print_op}; }

}  // namespace detail

using namespace detail;

Tensor ops::print(const std::string& message, const Tensor& x) {
  return with_mask(apply(print_op, {x}, PrintSpec{message}), mask_of(x));
}

}  // namespace switchyard
