// The training flag, a choice by shape, and print showing that one branch ran.
#include <iostream>
#include <sstream>
#include <switchyard/switchyard.hpp>

namespace sy = switchyard;
namespace ops = sy::ops;

namespace {

bool follows_the_training_flag() {
  auto x = sy::Input({1});
  sy::Model model(x, ops::cond(
                         ops::training(), [&] { return x * 10; }, [&] { return x; }));
  const xt::xarray<float> three = {3};
  const auto serving = model.predict(three).item<float>();
  const auto training = model.predict(three, {.training = true}).item<float>();
  std::cout << "predicting gives " << serving << ", and training " << training << '\n';
  return serving == 3 && training == 30;
}

// Each product is valid only for the shape that selects it.
bool chooses_by_shape() {
  auto x = sy::Input({sy::None});
  auto narrow = [&] { return ops::matmul(x, ops::full({2, 1}, 100)); };
  auto wide = [&] { return ops::matmul(x, ops::ones({3, 1})); };
  sy::Model model(x, ops::cond(ops::shape(x)[1] == 2, narrow, wide));
  const auto two = model.predict(xt::ones<float>({1, 2})).item<float>();
  const auto three = model.predict(xt::ones<float>({1, 3})).item<float>();
  std::cout << "two columns give " << two << ", and three give " << three << '\n';
  return two == 200 && three == 3;
}

bool runs_one_branch() {
  auto index = sy::Input({.batch_shape = {}, .dtype = sy::int32});
  auto says = [&](const char* word) { return [=] { return ops::print(word, index); }; };
  sy::Model model(index, ops::switch_case(index, {says("north"), says("south")}, says("siding")));

  std::ostringstream printed;
  auto* const console = std::clog.rdbuf(printed.rdbuf());
  (void)model.predict(1);
  std::clog.rdbuf(console);
  std::cout << "index 1 prints: " << printed.str();
  return printed.str() == "south 1\n";
}

}  // namespace

int main() {
  return follows_the_training_flag() && chooses_by_shape() && runs_one_branch() ? 0 : 1;
}
