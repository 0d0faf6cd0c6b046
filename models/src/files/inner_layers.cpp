#include "files/inner_layers.hpp"

#include <charconv>
#include <set>

namespace switchyard::detail {
namespace {

using Words = std::vector<std::string>;

Words parts_of_path(const std::string& path) {
  Words parts(1);
  for (const char c : path) {
    if (c == '/') {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

// "dense/kernel:0" gives "kernel".
std::string leaf_of(const std::string& name) {
  const std::string leaf = parts_of_path(name).back();
  return leaf.substr(0, leaf.find(':'));
}

// A name as its numbers and the rest: "block2_conv_13" is {2, 13} and "block_conv".
struct Numbered {
  explicit Numbered(std::string_view name) {
    for (const char* at = name.data(); at != name.data() + name.size();) {
      std::uint64_t number = 0;
      const char* after = std::from_chars(at, name.data() + name.size(), number).ptr;
      if (after == at) {
        stem += *at++;
        continue;
      }
      if (stem.ends_with('_')) stem.pop_back();
      numbers.push_back(number);
      at = after;
    }
  }

  std::string stem;
  std::vector<std::uint64_t> numbers;
};

bool has_automatic_name(const Layer& layer) {
  const std::string stem = Numbered(layer.name()).stem;
  const std::string usual = Numbered(snake_case(state_of(layer).class_name)).stem;
  return stem == usual || stem == "forward_" + usual || stem == "backward_" + usual;
}

// A layer of the model that has weights of its own.
struct OwnLayer {
  const Place* place;
  std::set<std::string> given_names{};   // Its own and those around it, unless they are automatic.
  std::set<std::string> stems{};         // Of all those names.
  std::vector<std::uint64_t> numbers{};  // Of the automatic ones: the order of making.
};

// The datasets of one layer of the file.
struct SavedLayer {
  std::string path;
  std::vector<std::size_t> positions{};  // Among the group's names.
};

// Layers with equal shapes, which could be taken for one another.
struct Lookalikes {
  std::vector<OwnLayer> own;
  std::vector<SavedLayer> saved;
};

using Shapes = std::multiset<std::string>;

OwnLayer own_layer(std::span<const Place> places, const Place& place) {
  OwnLayer own{&place};
  for (const Place& around : places) {
    if (!place.path.starts_with(around.path)) continue;
    // The parts of a built-in layer repeat its name before a slash.
    const std::string name = parts_of_path(around.layer.name()).back();
    const Numbered numbered(name);
    own.stems.insert(numbered.stem);
    if (!has_automatic_name(around.layer)) {
      own.given_names.insert(name);
    } else {
      own.numbers = numbered.numbers;
    }
  }
  return own;
}

// Automatic names count by their stems alone, since each program numbers its layers anew.
int likeness(const OwnLayer& own, const SavedLayer& saved) {
  int score = 0;
  for (const std::string& part : parts_of_path(saved.path))
    score += own.given_names.contains(part) ? 2 : own.stems.contains(Numbered(part).stem) ? 1 : 0;
  return score;
}

class Matcher {
 public:
  Matcher(const NamedGroup& group, const LayerRanks& ranks, bool trusts_numbers)
      : match{std::vector<Variable>(group.names.size())},
        group_(group),
        ranks_(ranks),
        trusts_numbers_(trusts_numbers) {}

  void add(Lookalikes layers) {
    if (!sort_as_configured(layers.saved)) {
      pair_by_names(layers);
      if (layers.own.size() > 1 && !sort_by_numbers(layers)) sort_as_frozen_here(layers.own);
    }
    for (std::size_t i = 0; i < layers.own.size(); ++i) pair(layers.own[i], layers.saved[i]);
  }

  InnerMatch match;
  bool was_renumbered = false;

 private:
  // Single weights can be frozen too, so their names count if they are ours.
  void pair(const OwnLayer& own, const SavedLayer& saved) {
    const std::vector<Variable>& variables = own.place->variables;
    std::map<std::string, Variable> by_name;
    for (const Variable& variable : variables) by_name.emplace(leaf_of(variable.name()), variable);
    std::vector<Variable> named;
    for (const std::size_t position : saved.positions) {
      if (const auto found = by_name.extract(leaf_of(group_.names[position])))
        named.push_back(found.mapped());
    }
    for (std::size_t i = 0; i < variables.size(); ++i)
      match.variables[saved.positions[i]] =
          (named.size() == variables.size() ? named : variables)[i];
  }

  bool sort_as_configured(std::vector<SavedLayer>& saved) const {
    std::map<std::size_t, SavedLayer> sorted;
    for (const SavedLayer& layer : saved) {
      std::optional<std::size_t> rank;
      for (const std::string& part : parts_of_path(layer.path)) {
        if (ranks_.contains(part)) rank = ranks_.at(part);
      }
      if (!rank || !sorted.emplace(*rank, layer).second) return false;
    }
    saved.clear();
    for (const auto& [rank, layer] : sorted) saved.push_back(layer);
    return true;
  }

  // Takes out the layers that are more like each other than either is like any other.
  void pair_by_names(Lookalikes& layers) {
    const std::size_t count = layers.own.size();
    std::vector<std::vector<int>> scores(count);
    for (std::size_t i = 0; i < count; ++i) {
      for (const SavedLayer& saved : layers.saved)
        scores[i].push_back(likeness(layers.own[i], saved));
    }
    for (std::size_t i = 0; i < count; ++i) {
      const auto best = std::ranges::max_element(scores[i]);
      const std::size_t j = best - scores[i].begin();
      const auto reaches = [&](const std::vector<int>& row) { return row[j] >= *best; };
      if (std::ranges::count(scores[i], *best) > 1 || std::ranges::count_if(scores, reaches) > 1)
        continue;
      pair(layers.own[i], layers.saved[j]);
      layers.own[i].place = nullptr;
      layers.saved[j].positions.clear();
    }
    std::erase_if(layers.own, [](const OwnLayer& own) { return own.place == nullptr; });
    std::erase_if(layers.saved, [](const SavedLayer& saved) { return saved.positions.empty(); });
  }

  // Layers that Keras numbered stand in the order of their making, unless some were frozen, or the
  // program made them out of order. Then the one here may well have done the same.
  bool sort_by_numbers(Lookalikes& layers) {
    const auto stem = [](const SavedLayer& layer) { return Numbered(layer.path).stem; };
    const auto numbers = [](const SavedLayer& layer) { return Numbered(layer.path).numbers; };
    std::vector<SavedLayer>& saved = layers.saved;
    if (!trusts_numbers_) return false;
    // The halves of a Bidirectional, say, are each numbered among their own kind.
    std::map<std::string, Lookalikes> kinds;
    for (const SavedLayer& layer : saved) kinds[stem(layer)].saved.push_back(layer);
    for (const OwnLayer& own : layers.own) {
      const auto fit = [&](const auto& kind) {
        return likeness(own, {Numbered(kind.second.saved[0].path).stem});
      };
      const auto best = std::ranges::max_element(kinds, {}, fit);
      if (std::ranges::count(kinds, fit(*best), fit) > 1) return false;
      best->second.own.push_back(own);
    }
    const auto is_uneven = [](const auto& kind) {
      return kind.second.own.size() != kind.second.saved.size();
    };
    if (std::ranges::any_of(kinds, is_uneven)) return false;
    layers = {};
    for (auto& [name, kind] : kinds) {
      if (!std::ranges::is_sorted(kind.saved, {}, numbers)) {
        was_renumbered = true;
        std::ranges::stable_sort(kind.saved, {}, numbers);
        std::ranges::stable_sort(kind.own, {}, &OwnLayer::numbers);
      }
      layers.own.insert(layers.own.end(), kind.own.begin(), kind.own.end());
      saved.insert(saved.end(), kind.saved.begin(), kind.saved.end());
    }
    return true;
  }

  // What Keras does.
  void sort_as_frozen_here(std::vector<OwnLayer>& own) {
    match.is_guess = true;
    std::ranges::stable_partition(own, [](const OwnLayer& layer) {
      return std::ranges::any_of(layer.place->variables, &Variable::trainable);
    });
  }

  const NamedGroup& group_;
  const LayerRanks& ranks_;
  bool trusts_numbers_;
};

std::map<Shapes, Lookalikes> by_shapes(const NamedGroup& group, const Hdf5Reader& file) {
  std::map<Shapes, Lookalikes> classes;
  for (const Place& place : group.places) {
    Shapes shapes;
    for (const Variable& variable : place.variables) shapes.insert(to_string(dims_of(variable)));
    if (!shapes.empty()) classes[shapes].own.push_back(own_layer(group.places, place));
  }
  std::vector<SavedLayer> layers;
  for (std::size_t i = 0; i < group.names.size(); ++i) {
    const std::string path = group.names[i].substr(0, group.names[i].rfind('/') + 1);
    auto found = std::ranges::find(layers, path, &SavedLayer::path);
    if (found == layers.end()) found = layers.insert(found, {path});
    found->positions.push_back(i);
  }
  for (const SavedLayer& layer : layers) {
    Shapes shapes;
    for (const std::size_t i : layer.positions)
      shapes.insert(to_string(file.shape(group.path + "/" + group.names[i])));
    classes[shapes].saved.push_back(layer);
  }
  return classes;
}

// Whether freezing can give this order: some of the weights as they stand, and then the others.
bool could_be_saved(const std::vector<Variable>& variables, std::span<const Place> places) {
  TensorMap<std::size_t> positions;
  for (const Place& place : places) {
    for (const Variable& variable : place.variables) positions.emplace(variable, positions.size());
  }
  const auto position = [&](const Variable& variable) { return positions.at(variable); };
  const auto frozen = std::ranges::is_sorted_until(variables, {}, position);
  return std::ranges::is_sorted(frozen, variables.end(), {}, position);
}

}  // namespace

InnerMatch match_inner_layers(const NamedGroup& group, const Hdf5Reader& file,
                              const LayerRanks& ranks) {
  const std::map<Shapes, Lookalikes> classes = by_shapes(group, file);
  bool has_lookalikes = false, fits = true;
  for (const auto& [shapes, layers] : classes) {
    has_lookalikes = has_lookalikes || layers.own.size() > 1;
    fits = fits && layers.own.size() == layers.saved.size();
  }
  if (!fits) return {.variables = {}, .is_guess = has_lookalikes};
  const auto attempt = [&](bool trusts_numbers) {
    Matcher matcher(group, ranks, trusts_numbers);
    for (const auto& [shapes, layers] : classes) matcher.add(layers);
    return matcher;
  };
  Matcher matcher = attempt(true);
  if (!matcher.was_renumbered) return matcher.match;
  if (!could_be_saved(matcher.match.variables, group.places)) return attempt(false).match;
  // Parallel layers need not stand in the order of their making.
  for (const Place& place : group.places) {
    if (layer_as<FunctionalImpl>(place.layer) != nullptr) matcher.match.is_guess = true;
  }
  return matcher.match;
}

}  // namespace switchyard::detail
