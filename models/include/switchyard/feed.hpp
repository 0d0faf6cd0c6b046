#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <switchyard/array.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace switchyard {

namespace detail {
struct Access;
struct Windows;
}  // namespace detail

/// The arrays for a model's inputs, or its targets: one, a list in the model's order, or
/// `{{"name", values}, ...}`. Like a span, it borrows named row-major xtensor containers, which
/// must outlive it; anything else is copied.
class Feed {
 public:
  struct Entry {
    template <std::convertible_to<Array> T>
    Entry(T&& given) : values(to_array(std::forward<T>(given))) {}
    template <std::convertible_to<Array> T>
    Entry(std::string input, T&& given)
        : name(std::move(input)), values(to_array(std::forward<T>(given))) {}

    std::string name;
    Array values;
  };

  Feed() = default;
  template <std::convertible_to<Array> T>
  Feed(T&& values) : entries_{Entry(std::forward<T>(values))} {}
  Feed(std::initializer_list<Entry> entries) : entries_(entries) {}
  Feed(std::vector<Entry> entries) : entries_(std::move(entries)) {}
  Feed(const std::vector<Array>& arrays) : entries_(arrays.begin(), arrays.end()) {}

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  friend struct detail::Access;

  template <class T>
  static Array to_array(T&& given) {
    using Plain = std::remove_cvref_t<T>;
    if constexpr (std::is_lvalue_reference_v<T> && requires {
                    requires Element<typename Plain::value_type>;
                    given.strides();
                  }) {
      return detail::XtensorBridge<typename Plain::value_type>::borrow_or_copy(given);
    } else {
      return std::forward<T>(given);
    }
  }

  std::vector<Entry> entries_;
  std::shared_ptr<const detail::Windows> parts_;  // Null if the rows are those of the arrays.
};

/// A model's results, in the order of its outputs.
class Outputs {
 public:
  Outputs() = default;

  std::size_t size() const { return arrays_.size(); }
  /// By position or by name. Throws if there is no such output.
  const Array& operator[](std::size_t index) const;
  const Array& operator[](std::string_view name) const;
  auto begin() const { return arrays_.begin(); }
  auto end() const { return arrays_.end(); }

  /// These are for a model with one output, and throw otherwise.
  operator const Array&() const { return only(); }
  const Shape& shape() const { return only().shape(); }
  template <Element T>
  auto as() const {
    return only().as<T>();
  }
  template <Element T>
  auto view() const {
    return only().view<T>();
  }
  template <Element T>
  T item() const {
    return only().item<T>();
  }

 private:
  friend struct detail::Access;
  Outputs(std::vector<Array> arrays, std::vector<std::string> names)
      : arrays_(std::move(arrays)), names_(std::move(names)) {}
  const Array& only() const;

  std::vector<Array> arrays_;
  std::vector<std::string> names_;
};

}  // namespace switchyard
