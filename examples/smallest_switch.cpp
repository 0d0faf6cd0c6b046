// The smallest model there is: an index chooses a constant.
#include <iostream>
#include <switchyard/switchyard.hpp>

namespace sy = switchyard;
namespace ops = sy::ops;

int main() {
  auto f1 = [] { return ops::constant(17); };
  auto f2 = [] { return ops::constant(31); };
  auto otherwise = [] { return ops::constant(-1); };

  auto index = sy::Input({.batch_shape = {1}, .dtype = sy::int32});
  auto choose = [=](sy::Tensor t) { return ops::switch_case(t[0], {f1, f2}, otherwise); };
  sy::Model model(index, sy::layers::Lambda(choose)(index));

  const int result = model.predict(1).item<int>();
  std::cout << result << '\n';
  return result == 31 ? 0 : 1;
}
