#include "files/weights.hpp"

#include <set>

#include "files/branch_keys.hpp"
#include "files/vocabularies.hpp"
#include "graph/leaves.hpp"

namespace switchyard::detail {
namespace {

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = text.find(from); at != std::string::npos; at = text.find(from, at)) {
    text.replace(at, from.size(), to);
    at += to.size();
  }
  return text;
}

// How the version of Keras that wrote a file spelled its paths.
class Spelling {
 public:
  explicit Spelling(const Hdf5Reader& file) : file_(file) {
    for (const std::string& name : file.list("")) {
      if (name.starts_with(old_container)) has_old_container_ = true;
      if (name.find('\\') != std::string::npos) has_backslashes_ = true;
    }
  }

  // The group that holds the variables of a place.
  std::string variables_of(const Place& place) const {
    std::string group = spelled(place.path);
    if (place.variables.empty() || file_.has(group)) return group;
    // Attributes such as `query_dense` once had an underscore in front.
    std::string path = place.path;
    path.insert(path.size() < 2 ? 0 : path.rfind('/', path.size() - 2) + 1, 1, '_');
    return file_.has(spelled(path)) ? spelled(path) : group;
  }

 private:
  static constexpr std::string_view old_container = "_layer_checkpoint_dependencies";

  std::string spelled(std::string path) const {
    if (path.empty()) return "vars";
    if (has_old_container_)
      path = replaced("/" + path, "/layers/", fmt::format("/{}/", old_container)).substr(1);
    path.pop_back();
    return (has_backslashes_ ? replaced(path, "/", "\\") : path) + "/vars";
  }

  const Hdf5Reader& file_;
  bool has_old_container_ = false;
  bool has_backslashes_ = false;  // Keras 2 on Windows.
};

bool holds_weights(const Hdf5Reader& file, const std::string& path, int levels) {
  if (!file.list(path + "/vars").empty()) return true;
  return levels > 0 && std::ranges::any_of(file.list(path), [&](const std::string& name) {
           return name != "seed_generator" && holds_weights(file, path + "/" + name, levels - 1);
         });
}

void find_by_keys(const Place& place, const Hdf5Reader& file, WeightPaths& paths,
                  Mismatches& mismatches) {
  for (std::size_t i = 0; i < place.variables.size(); ++i) {
    const std::string& path = (*place.datasets)[i];
    if (file.has(path)) {
      paths.emplace_back(place.variables[i], path);
    } else {
      mismatches.add({place.variables[i]}, fmt::format("the file has no {} for weight \"{}\"", path,
                                                       place.variables[i].name()));
    }
  }
  const std::set<std::string> taken(place.datasets->begin(), place.datasets->end());
  for (const std::string& name : file.list(place.path + "vars")) {
    const std::string path = fmt::format("{}vars/{}", place.path, name);
    if (!taken.contains(path))
      mismatches.add({}, fmt::format("the file has {}, but the model has no such weight", path));
  }
}

}  // namespace

void Mismatches::add(const std::vector<Variable>& weights, const std::string& reason) {
  if (!skips) throw Error(reason);
  if (weights.empty()) skipped.push_back({{}, reason});
  for (const Variable& weight : weights) skipped.push_back({weight, reason});
}

void check_count(const Layer& layer, std::size_t needed, std::size_t found,
                 const std::string& path) {
  if (found == needed) return;
  fail("{} has {} weights, but the file has {} in {}", describe(layer), needed, found, path);
}

// A long list is split into name0, name1, ...
std::vector<std::string> name_list(const Hdf5Reader& file, const std::string& path,
                                   const std::string& attribute) {
  std::vector<std::string> names = file.texts(path, attribute);
  for (int part = 0;; ++part) {
    const auto more = file.texts(path, attribute + std::to_string(part));
    if (more.empty()) return names;
    names.insert(names.end(), more.begin(), more.end());
  }
}

void write_weights(const std::vector<Place>& places, const Survey& survey, Hdf5Writer& file) {
  for (const Place& place : places) {
    for (std::size_t i = 0; i < place.variables.size(); ++i)
      file.write(fmt::format("{}vars/{}", place.path, i), weight_of(place.variables[i]).value);
    if (!place.variables.empty()) file.set_text(place.path + "vars", "name", place.layer.name());
  }
  write_idf_weights(places, file);
  write_branch_keys(places, survey, file);
}

WeightPaths find_weights(const std::vector<Place>& places, const Hdf5Reader& file,
                         Mismatches& mismatches) {
  const Spelling spelling(file);
  WeightPaths paths;
  for (const Place& place : places) {
    if (place.datasets) {
      find_by_keys(place, file, paths, mismatches);
      continue;
    }
    // What Keras stores for such a layer follows from its settings, or comes with its vocabulary.
    if (!state_of(place.layer).tables.empty()) continue;
    const std::string group = spelling.variables_of(place);
    const std::size_t found = file.list(group).size();
    const std::string fault =
        error_of([&] { check_count(place.layer, place.variables.size(), found, group); });
    if (!fault.empty()) mismatches.add(place.variables, fault);
    for (std::size_t i = 0; fault.empty() && i < place.variables.size(); ++i)
      paths.emplace_back(place.variables[i], fmt::format("{}/{}", group, i));
  }
  return paths;
}

void find_other_layers(const std::vector<Place>& places, const Hdf5Reader& file,
                       Mismatches& mismatches) {
  std::set<std::string> known;
  for (const Place& place : places) known.insert(place.path);
  for (const Place& place : places) {
    if (makes_own_weights(place.layer)) continue;
    for (const std::string& name : file.list(place.path + "layers")) {
      const std::string path = fmt::format("{}layers/{}", place.path, name);
      if (known.contains(path + "/") || !holds_weights(file, path, 3)) continue;
      mismatches.add(
          {}, fmt::format("the file has weights in {}{}, but the model has no such layer", path,
                          branch_note(file, path)));
    }
  }
}

void drop_misfits(WeightPaths& paths, const std::vector<Place>& places, const Hdf5Reader& file,
                  Mismatches& mismatches) {
  const TensorMap<std::string> path_of(paths.begin(), paths.end());
  TensorSet dropped;
  for (const Place& place : places) {
    for (const Variable& variable : place.variables) {
      if (!path_of.contains(variable) || dropped.contains(variable)) continue;
      const Dims shape = file.shape(path_of.at(variable));
      if (shape == dims_of(variable)) continue;
      const auto weights = makes_own_weights(place.layer) ? place.variables : std::vector{variable};
      mismatches.add(weights, fmt::format("weight \"{}\" has shape {}, but the file has {}",
                                          variable.name(), dims_of(variable), shape));
      dropped.insert(weights.begin(), weights.end());
    }
  }
  std::erase_if(paths, [&](const auto& entry) { return dropped.contains(entry.first); });
}

void read_weights(const WeightPaths& paths, const Hdf5Reader& file) {
  for (const auto& entry : paths)
    in_context(entry.first.name(), [&] { file.read(entry.second, weight_of(entry.first).value); });
}

}  // namespace switchyard::detail
