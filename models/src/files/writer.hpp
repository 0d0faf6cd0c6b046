#pragma once
// From layers to their configuration: in Keras's form where it has one, and otherwise as ops.

#include <set>

#include "catalog/catalog.hpp"
#include "files/layout.hpp"

namespace switchyard::detail {

class LayerWriter {
 public:
  explicit LayerWriter(Model root)
      : root_(std::move(root)), survey_(root_, Survey::Order::of_saved_graph) {}

  Config write(const Layer& layer);
  // A variable that ops use directly.
  Config write_variable(const Variable& variable);
  const Survey& survey() const { return survey_; }

 private:
  struct Maker {
    Layer layer;
    std::size_t position;  // Among its weights().
  };

  Config write_sequential(SequentialImpl& model);
  void find_makers(const Layer& layer);

  Model root_;
  Survey survey_;
  std::unordered_map<const LayerImpl*, Index> layer_ids_;
  std::unordered_map<const LayerImpl*, Config> composites_;
  TensorMap<Index> variable_ids_;
  std::optional<TensorMap<Maker>> makers_;
};

// Keras needs the names within a model to differ.
class UniqueNames {
 public:
  // Keeps `name` from being made up for another.
  void reserve(const std::string& name) { reserved_.insert(name); }
  // `name` the first time, and afterwards the same with a number.
  std::string claim(const std::string& name);
  // A name like `stem` that is not reserved.
  std::string invent(const std::string& stem);

 private:
  std::set<std::string> reserved_, claimed_;
  std::map<std::string, Index> numbers_;
};

Config write_input_layer(const Tensor& input);
// The `config` of a Functional model, without its name. Nothing if Keras cannot express the graph,
// and then `obstacle` names the part that it lacks.
std::optional<Config> write_keras_graph(const Layer& model, LayerWriter& writer,
                                        std::string& obstacle);
// The `config` of a model or a layer as ops, without its name.
Config write_recorded_graph(const Layer& model, LayerWriter& writer);
Config write_recorded_layer(const Layer& layer, LayerWriter& writer);

}  // namespace switchyard::detail
