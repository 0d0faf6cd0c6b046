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
  // Its graph was read from an export, and so holds what only a prediction needs.
  void stand_for_export(std::vector<std::string> output_names) {
    graph_.output_names = std::move(output_names);
    is_export_ = true;
  }
  bool is_export() const { return is_export_; }
  void add_loss(const Tensor& loss, const std::string& name);

 private:
  void adopt_layers();

  ModelGraph graph_;
  bool is_export_ = false;
};

}  // namespace switchyard::detail
