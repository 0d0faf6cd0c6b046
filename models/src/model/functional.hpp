#pragma once

#include "model/model_impl.hpp"

namespace switchyard::detail {

// A model whose graph is fixed when it is made.
class FunctionalImpl : public ModelImpl {
 public:
  FunctionalImpl(const Tensors& inputs, const Tensors& outputs, const LayerOptions& options,
                 std::uint64_t seed);

  std::string class_name() const override { return "Functional"; }
  std::string module() const override { return "keras.src.models.functional"; }
  Tensors call(const Tensors& inputs) override;
  const ModelGraph& graph() override { return graph_; }
  void name_outputs(std::vector<std::string> names) { graph_.output_names = std::move(names); }
  void add_loss(const Tensor& loss, const std::string& name);

 private:
  void adopt_layers();

  ModelGraph graph_;
};

}  // namespace switchyard::detail
