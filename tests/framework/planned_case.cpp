#include "framework/planned_case.hpp"

#include "compiler/compile.hpp"

namespace switchyard::tests {

using namespace detail;

namespace {

std::vector<std::vector<OpCase> (*)()>& case_makers() {
  static std::vector<std::vector<OpCase> (*)()> makers;
  return makers;
}

}  // namespace

AddOpCases::AddOpCases(std::vector<OpCase> (*make)()) { case_makers().push_back(make); }

void for_each_case(const std::function<void(const OpCase&)>& check) {
  for (const auto make : case_makers()) {
    for (const OpCase& c : make()) {
      SCOPED_TRACE(c.name);
      EXPECT_NO_THROW(check(c));
    }
  }
}

std::vector<Array> inputs_as(const OpCase& c, DType dtype) {
  std::vector<Array> arrays;
  for (const Array& input : c.inputs)
    arrays.push_back(is_real(input.dtype()) ? input.astype(dtype) : input);
  return arrays;
}

std::vector<Array> run_plan(Executor& executor, const std::vector<Array>& arrays) {
  for (std::size_t i = 0; i < arrays.size(); ++i)
    executor.set_input(i, arrays[i].data(), Dims(arrays[i].shape()));
  executor.run({});
  std::vector<Array> results;
  for (std::size_t i = 0; i < executor.plan().graph.results.size(); ++i) {
    const Value& result = executor.result(i);
    results.push_back(result.present && result.form == Form::dense ? borrow_array(result).copy()
                                                                   : Array());
  }
  return results;
}

std::vector<Array> run_lowered(const Function& graph, const std::vector<Array>& arrays) {
  Executor executor(std::make_shared<Plan>(graph, graph.results.size(),
                                           std::vector<PlannedGradient>(), engine_options()),
                    1);
  return run_plan(executor, arrays);
}

PlannedCase::PlannedCase(const OpCase& c, const std::vector<Array>& arrays, Mode mode) {
  Tensors arguments;
  for (const Array& array : arrays) {
    Dims shape(array.shape());
    const bool is_batched = std::ssize(arguments) < c.batched;
    if (is_batched) shape[0] = unknown_size;
    const Tensor input = Input({.batch_shape = shape.to_shape(), .dtype = array.dtype()});
    const bool is_weight = !is_batched && !arguments.empty();
    arguments.push_back(
        mode == Mode::value_with_constant_weights && is_weight ? ops::constant(array) : input);
    written_.parameters.push_back(input);
    if (mode == Mode::gradients && is_real(array.dtype())) reals_.push_back(input);
  }
  written_.results = {c.build(arguments)};
  Compilation options{.training = true};
  if (mode == Mode::gradients) {
    const Tensor y = ops::reshape(written_.results[0], {-1});
    written_.results.insert(
        written_.results.begin(),
        ops::sum(y * ops::cos(ops::cast(ops::arange(ops::size(y)), y.dtype()))));
    for (const Tensor& input : reals_) options.gradients.push_back({input});
  }
  executor_.emplace(compile(written_, options), 2);
}

PlannedCase::Results PlannedCase::run(const std::vector<Array>& arrays) {
  const std::vector<Array> all = run_plan(*executor_, arrays);
  if (plan().forward_results == 1) return {all[0]};
  Results results{all[1], all[0]};
  for (const Array& array : arrays) {
    if (!is_real(array.dtype())) continue;
    const std::optional<std::size_t>& place = plan().gradients[results.gradients.size()].result;
    const bool is_present = place && executor_->result(*place).present;
    results.gradients.push_back(is_present ? all[*place]
                                           : Array::zeros(array.shape(), array.dtype()));
  }
  return results;
}

}  // namespace switchyard::tests
