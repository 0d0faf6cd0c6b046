#pragma once
// From a configuration to layers. Their weights are made, as zeros, but not read.

#include <switchyard/saving.hpp>

#include "catalog/catalog.hpp"
#include "files/format.hpp"
#include "files/layout.hpp"
#include "graph/budget.hpp"

namespace switchyard::detail {

inline constexpr const char* stand_in_advice =
    "give a C++ layer for it in LoadOptions::custom_layers";

class LayerReader {
 public:
  struct Source {
    Index weight_bytes = 0;  // The size of the weights file, which bounds what may be allocated.
    bool keeps_batch_size = false;
    // To see only whether a file would load: weights get no memory, and no seed is used up.
    bool is_rehearsal = false;
    bool draws_weights = false;  // Whether built-in layers run their initializers.
    KerasVersion written_by{};
    bool has_masks = false;  // Whether anything in a file from Keras makes one.
  };

  // Counts one level of nesting, while it exists.
  class Level {
   public:
    explicit Level(LayerReader& reader);
    ~Level() { --reader_.level_; }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;

   private:
    LayerReader& reader_;
  };

  LayerReader(const LoadOptions& options, Source source);

  Model read_model(const Config& object);
  Layer read(const Config& object);
  Tensor read_input_layer(const Config& object) const;
  Variable read_variable(const Config& config);
  // For the ModelImpl of a model that is read.
  std::uint64_t new_seed() const;
  const Folders& folders() const { return folders_; }
  const Source& source() const { return source_; }
  // Whether the model that is being read is inside another.
  bool is_nested() const { return level_ > 1; }

 private:
  struct Shared {
    Layer layer;
    Index height;  // The levels from it down to its innermost layer.
  };

  Layer read_new(const Config& object);
  Layer read_sequential(const Config& object, Children& children);
  Layer stand_in_for(const Config& object);
  void reach(Index level);
  Array allocate(const WeightOptions& options);
  void supply_weights(const Layer& layer) const;

  const LoadOptions& options_;
  Source source_;
  NodeBudget budget_;
  std::shared_ptr<const WeightSource> weights_;
  Index elements_left_;
  Index layer_count_ = 0;
  Index level_ = 0, deepest_ = 0;
  std::unordered_map<Index, Shared> shared_;
  std::unordered_map<Index, Variable> variables_;
  std::vector<Layer> stand_ins_;
  Folders folders_;
  std::vector<Layer> kept_;  // So that no address in `folders_` is used again.
};

// Gives the layers of a Keras model their folders, by the class names in the file.
class ChildList {
 public:
  explicit ChildList(Children& children) : children_(children) {}
  void add(const Layer& layer, const Config& object);

 private:
  Children& children_;
  FolderNames names_;
  std::unordered_set<const LayerImpl*> seen_;
};

// Never frozen, or the layer would freeze those inside it, which have flags of their own in a file.
// LayerReader sets the flag once the layer is whole.
LayerOptions layer_options(const Config& config);
bool is_input_layer(const Config& object);

// Each of these also lists the layers inside in `children`.
Layer read_keras_graph(const Config& config, LayerReader& reader, Children& children);
Layer read_recorded_graph(const Config& config, LayerReader& reader, Children& children);
Layer read_recorded_layer(const Config& object, LayerReader& reader, Children& children);

}  // namespace switchyard::detail
