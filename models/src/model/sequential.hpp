#pragma once

#include "model/model_impl.hpp"

namespace switchyard::detail {

// A chain of layers that can grow. Its graph is made when it is needed.
class SequentialImpl : public ModelImpl {
 public:
  using ModelImpl::ModelImpl;

  std::string class_name() const override { return "Sequential"; }
  std::string module() const override { return "keras"; }
  Tensors call(const Tensors& inputs) override;
  const ModelGraph& graph() override;
  const ModelGraph& graph_for(const Feed& x) override;

  // The layers in order, with any repeats.
  const std::vector<Layer>& chain() const { return chain_; }
  void add(const Sequential::Item& item);

 private:
  std::vector<Layer> chain_;
  Tensor chain_input_, chain_output_;  // The output is undefined until the graph is needed.
  std::recursive_mutex mutex_;         // Many threads may make the first predict at once.
  std::unique_ptr<ModelGraph> graph_;
};

}  // namespace switchyard::detail
