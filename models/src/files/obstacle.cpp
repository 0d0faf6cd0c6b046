#include "files/obstacle.hpp"

namespace switchyard::detail {
namespace {

// The outermost object of ours. A graph of ops is the last choice, since a layer says more.
const Config* find_obstacle(const Config& value) {
  const Config& module = value.get("module");
  const bool is_ours = module.is_text() && module.text().starts_with("switchyard");
  if (is_ours && value.get("obstacle").is_null()) return &value;
  const Config* found = is_ours ? &value : nullptr;
  const auto search = [&](const Config& part) {
    if (found != nullptr && found->get("obstacle").is_null()) return;
    const Config* inner = find_obstacle(part);
    if (inner != nullptr && (found == nullptr || inner->get("module") == "switchyard.recorded"))
      found = inner;
  };
  if (value.is_list()) {
    for (const Config& entry : value.list()) search(entry);
  } else if (value.is_dict()) {
    for (const auto& [key, entry] : value.dict()) search(entry);
  }
  return found;
}

}  // namespace

void name_after_obstacle(Config& root) {
  const Config* obstacle = find_obstacle(root);
  if (obstacle == nullptr) return;
  const Config name = obstacle->at(obstacle->get("obstacle").is_null() ? "class_name" : "obstacle");
  root["model"] =
      Config::Dict{{"module", root.at("module")}, {"class_name", root.at("class_name")}};
  root["module"] = "switchyard";
  root["class_name"] = name;
}

void restore_model_class(Config& root) {
  if (root.get("module") != "switchyard" || root.get("model").is_null()) return;
  for (const char* key : {"module", "class_name"}) root[key] = root.at("model").at(key);
}

}  // namespace switchyard::detail
