#include "files/branch_keys.hpp"

#include <sstream>

#include "graph/leaves.hpp"
#include "ops/switch/switch.hpp"

namespace switchyard::detail {
namespace {

// On a group or dataset: its names, one on each line.
constexpr const char* names_attribute = "branch_names";
// On the root: that the file has any.
constexpr const char* root_attribute = "has_branch_names";

using Names = std::vector<std::string>;

// Names for the layers and weights of one layer, which do not depend on its other branches: such as
// "branch 3/layers/dense" or "branch 3/vars/0". What several branches use has several.
class BranchNames {
 public:
  BranchNames(const Place& place, const Survey& survey) {
    const auto children = survey.folders().find(identity(place.layer));
    if (children == survey.folders().end()) return;
    if (auto* model = layer_as<FunctionalImpl>(place.layer)) {
      walk(model->graph().function, "");
    } else {
      for (const Node* call : survey.calls_of(place.layer)) walk(call->bodies[0], "");
    }
    if (!has_keys_) return;
    // The rest are numbered as in a file without keys.
    for (const LayerState::Child& child : children->second) {
      const void* member = identity(child.layer);
      if (outside_.contains(member) || !names_.contains(member)) name_layer(child.layer, "");
    }
    for (const Variable& variable : place.variables) {
      const Node& node = node_of(variable);
      if (outside_.contains(&node) || !names_.contains(&node)) name_variable(node, "");
    }
  }

  bool has_keys() const { return has_keys_; }
  const Names& of(const Layer& layer) const { return names_.at(identity(layer)); }
  const Names& of(const Variable& variable) const { return names_.at(&node_of(variable)); }

 private:
  struct Scope {
    FolderNames folders;
    int variables = 0;
    std::unordered_set<const void*> members;
  };

  void walk(const Function& function, const std::string& prefix) {
    for (const Node* node : sorted_nodes(function)) {
      const LayerCall* call = layer_call(*node);
      if (call == nullptr && !node->is(variable_op)) {
        for (std::size_t k = 0; k < node->bodies.size(); ++k)
          walk(node->bodies[k], prefix + step_into(*node, k));
      } else if (prefix.empty()) {
        outside_.insert(call != nullptr ? static_cast<const void*>(identity(call->layer)) : node);
      } else if (call != nullptr) {
        name_layer(call->layer, prefix);
      } else {
        name_variable(*node, prefix);
      }
    }
  }

  std::string step_into(const Node& node, std::size_t body) {
    if (!node.is(switch_op) || switch_spec(node).style != SwitchSpec::Style::keyed) return {};
    has_keys_ = true;
    return fmt::format("branch {}/", switch_spec(node).label(body));
  }

  void name_layer(const Layer& layer, const std::string& prefix) {
    Scope& scope = scopes_[prefix];
    if (scope.members.insert(identity(layer)).second)
      names_[identity(layer)].push_back(prefix + scope.folders.next(state_of(layer).class_name));
  }

  void name_variable(const Node& node, const std::string& prefix) {
    Scope& scope = scopes_[prefix];
    if (scope.members.insert(&node).second)
      names_[&node].push_back(fmt::format("{}vars/{}", prefix, scope.variables++));
  }

  bool has_keys_ = false;
  std::map<std::string, Scope> scopes_;  // By their prefixes.
  std::unordered_set<const void*> outside_;
  std::unordered_map<const void*, Names> names_;
};

// The same names, as a file has them for one layer.
class SavedNames {
 public:
  SavedNames(const Hdf5Reader& file, const std::string& path) {
    for (const char* group : {"layers", "vars"}) {
      for (const std::string& entry : file.list(path + group)) {
        const std::string member = fmt::format("{}/{}", group, entry);
        for (const std::string& text : file.texts(path + member, names_attribute)) {
          std::istringstream lines(text);
          for (std::string name; std::getline(lines, name);) members_.emplace(name, member);
        }
      }
    }
  }

  bool empty() const { return members_.empty(); }
  // If the file has none of `names`: a place where it has nothing, for messages.
  std::string find(const Names& names) const {
    for (const std::string& name : names) {
      if (const auto found = members_.find(name); found != members_.end()) return found->second;
    }
    return names[0].starts_with("branch") ? names[0] : "outside branches/" + names[0];
  }

 private:
  std::map<std::string, std::string> members_;
};

std::unordered_map<const LayerImpl*, std::size_t> positions_in(const std::vector<Place>& places) {
  std::unordered_map<const LayerImpl*, std::size_t> positions;
  for (const Place& place : places) positions.emplace(identity(place.layer), positions.size());
  return positions;
}

class KeyFollower {
 public:
  KeyFollower(std::vector<Place> given, const Survey& survey, const Hdf5Reader& file)
      : places(std::move(given)), survey_(survey), file_(file), positions_(positions_in(places)) {}

  // A shared layer is saved once, so it is looked for wherever it is used until it is found.
  void visit(const Layer& layer, const std::string& path) {
    const bool is_there = path.empty() || file_.has(path.substr(0, path.size() - 1));
    const bool is_new = seen_.insert(identity(layer)).second;
    if (is_there ? !found_.insert(identity(layer)).second : !is_new) return;
    Place& place = places[positions_.at(identity(layer))];
    place.path = path;
    const BranchNames names(place, survey_);
    std::optional<SavedNames> saved;
    if (names.has_keys() && saved.emplace(file_, path).empty()) saved.reset();
    if (saved) {
      place.datasets.emplace();
      for (const Variable& variable : place.variables)
        place.datasets->push_back(path + saved->find(names.of(variable)));
    }
    for (const LayerState::Child& child : children_of(layer, survey_.folders()))
      visit(child.layer, path + (saved ? saved->find(names.of(child.layer)) : child.slot) + "/");
  }

  std::vector<Place> places;

 private:
  const Survey& survey_;
  const Hdf5Reader& file_;
  std::unordered_map<const LayerImpl*, std::size_t> positions_;
  std::unordered_set<const LayerImpl*> seen_, found_;
};

}  // namespace

void write_branch_keys(const std::vector<Place>& places, const Survey& survey, Hdf5Writer& file) {
  const auto positions = positions_in(places);
  bool has_any = false;
  const auto write = [&](const std::string& path, const Names& names) {
    file.set_text(path, names_attribute, join(names, "\n"));
    has_any = true;
  };
  for (const Place& place : places) {
    const BranchNames names(place, survey);
    if (!names.has_keys()) continue;
    for (std::size_t i = 0; i < place.variables.size(); ++i)
      write(fmt::format("{}vars/{}", place.path, i), names.of(place.variables[i]));
    for (const LayerState::Child& child : children_of(place.layer, survey.folders())) {
      const std::size_t first = positions.at(identity(child.layer));
      const auto inside = std::span(places).subspan(first, places[first].end - first);
      // A layer has a group only where it is saved, and only if it has weights.
      if (places[first].path == place.path + child.slot + "/" &&
          std::ranges::any_of(inside, [](const Place& p) { return !p.variables.empty(); })) {
        write(place.path + child.slot, names.of(child.layer));
      }
    }
  }
  if (has_any) file.set_text("/", root_attribute, "true");
}

std::vector<Place> follow_branch_keys(std::vector<Place> places, const Survey& survey,
                                      const Hdf5Reader& file) {
  if (file.texts("", root_attribute).empty()) return places;
  const Layer root = places[0].layer;
  KeyFollower follower(std::move(places), survey, file);
  follower.visit(root, "");
  return std::move(follower.places);
}

std::string branch_note(const Hdf5Reader& file, const std::string& path) {
  const Names texts = file.texts(path, names_attribute);
  if (texts.empty() || !texts[0].starts_with("branch")) return {};
  return fmt::format(" ({:.100})", texts[0].substr(0, texts[0].find("/layers/")));
}

}  // namespace switchyard::detail
