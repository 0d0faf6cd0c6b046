#pragma once
// An op's settings: a struct with named fields in memory, and three lists in a file.

#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "core/dims.hpp"

namespace switchyard::detail {

// Any such struct, shared and immutable.
class Attributes {
 public:
  Attributes() = default;
  template <class Settings>
  requires std::is_aggregate_v<Settings> Attributes(Settings settings)
      : settings_(std::make_shared<const Settings>(std::move(settings))), kind_(&kind<Settings>) {}

  template <class Settings>
  const Settings& as() const {
    require(kind_ == &kind<Settings>, "was given the attributes of another op");
    return *static_cast<const Settings*>(settings_.get());
  }

 private:
  // Only its address matters. It is writable so that no linker merges two of them.
  template <class Settings>
  static inline char kind = 0;

  std::shared_ptr<const void> settings_;
  const char* kind_ = nullptr;
};

struct SavedAttributes {
  std::vector<Index> ints{};
  std::vector<double> reals{};
  std::string text{};
};

// Writes fields to the lists, or reads them, in the order that a struct names them. That order is
// part of the file format. Reading checks only the form: an op's shape rule checks the values.
class AttributeFields {
 public:
  enum class Direction : bool { write, read };

  AttributeFields(SavedAttributes& lists, Direction direction)
      : lists_(lists), reads_(direction == Direction::read) {}

  void operator()(Index& value);
  void operator()(std::optional<Index>& value);
  void operator()(int& value);
  void operator()(bool& value);
  void operator()(double& value);
  void operator()(std::string& value);
  void operator()(DType& value) { choice(value, float64); }

  template <class Enum>
  void choice(Enum& value, Enum last) {
    auto code = static_cast<Index>(value);
    (*this)(code);
    require(code >= 0 && code <= static_cast<Index>(last), "an attribute cannot be {}", code);
    value = static_cast<Enum>(code);
  }

  // A list that takes all the integers that are left.
  template <class Item>
  void rest(std::vector<Item>& items) {
    if (reads_) items.clear();
    for (std::size_t i = 0; reads_ ? next_int_ < lists_.ints.size() : i < items.size(); ++i) {
      if (reads_) items.emplace_back();
      if constexpr (std::is_class_v<Item>) {
        items[i].fields(*this);
      } else {
        (*this)(items[i]);
      }
    }
  }

  // Throws if reading left any over.
  void finish() const;

 private:
  SavedAttributes& lists_;
  bool reads_;
  std::size_t next_int_ = 0, next_real_ = 0;
};

struct AttributeCodec {
  SavedAttributes (*write)(const Attributes&);
  Attributes (*read)(SavedAttributes);
};

// The codec of a struct whose member `fields` names what is saved.
template <class Settings, void (Settings::*fields)(AttributeFields&) = &Settings::fields>
inline constexpr AttributeCodec saved_as{
    .write =
        [](const Attributes& attributes) {
          SavedAttributes lists;
          AttributeFields writer(lists, AttributeFields::Direction::write);
          Settings settings = attributes.as<Settings>();
          (settings.*fields)(writer);
          return lists;
        },
    .read = [](SavedAttributes lists) -> Attributes {
      AttributeFields reader(lists, AttributeFields::Direction::read);
      Settings settings;
      (settings.*fields)(reader);
      reader.finish();
      return settings;
    }};

}  // namespace switchyard::detail
