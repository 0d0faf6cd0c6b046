#include "config/fields.hpp"

namespace switchyard::detail {

Config Codec<Shape>::write(const Shape& value) {
  Config::List sizes;
  for (const Dim size : value) {
    Config& written = sizes.emplace_back();
    if (size.known()) written = Index{size};
  }
  return sizes;
}

Shape Codec<Shape>::read(const Config& config) {
  Shape shape;
  for (const Config& size : config.list())
    shape.push_back(size.is_null() ? None : Dim(size.integer()));
  return shape;
}

void Fields::operator()(const std::string& key, Layer& layer) {
  if (!is_reading()) {
    written_[key] = layer.defined() ? write_layer_(layer) : Config();
  } else if (const Config* entry = take(key)) {
    in_context(key, [&] { layer = entry->is_null() ? Layer() : read_layer_(*entry); });
  }
}

void Fields::operator()(const std::string& key, std::vector<Layer>& layers) {
  if (!is_reading()) {
    Config::List objects;
    for (const Layer& layer : layers) objects.push_back(write_layer_(layer));
    written_[key] = std::move(objects);
  } else if (const Config* entry = take(key)) {
    layers.clear();
    in_context(key, [&] {
      for (const Config& object : entry->list()) layers.push_back(read_layer_(object));
    });
  }
}

const Config* Fields::take(const std::string& key) {
  // A layer may disown one of the keys that all the others write.
  if (!is_reading()) written_.dict().erase(key);
  if (!is_reading() || source_->is_null()) return nullptr;
  const auto found = source_->dict().find(key);
  if (found == source_->dict().end()) return nullptr;
  taken_.insert(key);
  return &found->second;
}

void Fields::fixed(const std::string& key, const Config& value) {
  const Config* entry = take(key);
  if (entry == nullptr || entry->is_null() || *entry == value) return;
  fail("{} = {} is not supported, only {}", key, *entry, value);
}

void Fields::rest(Config::Dict& others) {
  if (!is_reading()) return written_.dict().insert(others.begin(), others.end());
  if (source_->is_null()) return;
  for (const auto& [key, value] : source_->dict()) {
    if (taken_.insert(key).second) others.emplace(key, value);
  }
}

Config Fields::finish() {
  if (is_reading() && !source_->is_null()) {
    for (const auto& [key, value] : source_->dict()) {
      require(taken_.contains(key), "the option {} = {} is not supported", key, value);
    }
  }
  return std::move(written_);
}

}  // namespace switchyard::detail
