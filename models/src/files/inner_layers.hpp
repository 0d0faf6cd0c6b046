#pragma once
// Which layer inside a nested model each weight of an older .h5 file belongs to. Their order there
// depends on what was frozen, which the file does not say, so shapes and names have to tell.

#include <span>

#include "files/hdf5.hpp"
#include "files/layout.hpp"

namespace switchyard::detail {

struct NamedGroup {
  std::string path;
  std::vector<std::string> names;   // Of its datasets, such as "dense_1/kernel:0".
  std::span<const Place> places{};  // Its layer and those inside, with as many weights.
};

// The position of each layer, by name, in a model's saved configuration.
using LayerRanks = std::map<std::string, std::size_t>;

struct InnerMatch {
  std::vector<Variable> variables;  // For each name. Empty if the names tell no layers apart.
  bool is_guess = false;
};

InnerMatch match_inner_layers(const NamedGroup& group, const Hdf5Reader& file,
                              const LayerRanks& ranks);

}  // namespace switchyard::detail
