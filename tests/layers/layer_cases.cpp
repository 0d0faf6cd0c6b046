#include "layers/layer_cases.hpp"

#include "core/dims.hpp"

namespace switchyard::tests {
namespace {

std::vector<std::vector<LayerCase> (*)()>& case_makers() {
  static std::vector<std::vector<LayerCase> (*)()> makers;
  return makers;
}

Array texts(const Shape& shape, unsigned seed) {
  std::vector<std::string> drawn;
  for (const double choice : values_of(labels(shape, 5, seed)))
    drawn.emplace_back(std::array{"a", "b", "", "c a", "b a b"}[static_cast<int>(choice)]);
  return Array::from(drawn, shape);
}

}  // namespace

AddLayerCases::AddLayerCases(std::vector<LayerCase> (*make)()) { case_makers().push_back(make); }

std::vector<LayerCase> layer_cases() {
  std::vector<LayerCase> all;
  for (const auto make : case_makers()) std::ranges::move(make(), std::back_inserter(all));
  return all;
}

CaseInputs::CaseInputs(const LayerCase& c) {
  for (const Shape& row : c.inputs) {
    const Shape shape = detail::Dims(row).with_inserted(0, rows).to_shape();
    const auto seed = static_cast<unsigned>(inputs.size() + 1);
    inputs.push_back(
        Input({.shape = row, .dtype = c.id_bound > 0 ? int32 : float32, .text = c.takes_texts}));
    arrays.push_back(c.takes_texts    ? texts(shape, seed)
                     : c.id_bound > 0 ? labels(shape, c.id_bound, seed)
                                      : noise(shape, seed));
  }
}

}  // namespace switchyard::tests
