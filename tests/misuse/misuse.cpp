// Each mistake must fail to compile, with advice on what to write.
#include <switchyard/ops.hpp>
#include <switchyard/variable.hpp>

namespace ops = switchyard::ops;

switchyard::Tensor choose(const switchyard::Tensor& flag, const switchyard::Tensor& x) {
  const auto branch = [&] { return x; };
#if defined(BOOL_PREDICATE)
  return ops::cond(true, branch, branch);
#elif defined(TENSOR_IN_IF)
  if (flag) return branch();
  return x;
#elif defined(TENSOR_AS_BRANCH)
  return ops::cond(flag, x, branch);
#elif defined(TENSOR_AMONG_BRANCHES)
  return ops::switch_case(flag, {branch, x});
#elif defined(ADDING_TO_A_WEIGHT)
  switchyard::Variable weight;
  weight += x;
  return branch();
#else
  return ops::cond(flag, branch, branch);
#endif
}
