#include "core/attributes.hpp"

#include <limits>
#include <utility>

namespace switchyard::detail {

void AttributeFields::operator()(Index& value) {
  if (!reads_) return lists_.ints.push_back(value);
  require(next_int_ < lists_.ints.size(), "an integer attribute is missing");
  value = lists_.ints[next_int_++];
}

void AttributeFields::operator()(std::optional<Index>& value) {
  constexpr Index omitted = std::numeric_limits<Index>::min();
  Index code = value.value_or(omitted);
  (*this)(code);
  value = code == omitted ? std::nullopt : std::optional(code);
}

void AttributeFields::operator()(int& value) {
  Index wide = value;
  (*this)(wide);
  require(std::in_range<int>(wide), "an attribute cannot be {}", wide);
  value = static_cast<int>(wide);
}

void AttributeFields::operator()(bool& value) { choice(value, true); }

void AttributeFields::operator()(double& value) {
  if (!reads_) return lists_.reals.push_back(value);
  require(next_real_ < lists_.reals.size(), "a real attribute is missing");
  value = lists_.reals[next_real_++];
}

void AttributeFields::operator()(std::string& value) {
  if (reads_) {
    value = lists_.text;
  } else {
    lists_.text = value;
  }
}

void AttributeFields::finish() const {
  require(next_int_ == lists_.ints.size() && next_real_ == lists_.reals.size(),
          "has more attributes than it takes");
}

}  // namespace switchyard::detail
