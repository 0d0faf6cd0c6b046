#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <vector>

namespace switchyard {

namespace detail {
[[noreturn]] void refuse_dimension(std::int64_t size);
[[noreturn]] void refuse_unknown_dimension();
}  // namespace detail

/// The size of one axis, or `None` when it is known only at run time.
class Dim {
 public:
  constexpr Dim() = default;
  /// Throws on a negative size.
  template <std::integral T>
  constexpr Dim(T size) : size_(static_cast<std::int64_t>(size)) {
    if (size_ < 0) detail::refuse_dimension(size_);
  }

  constexpr bool known() const { return size_ >= 0; }
  /// Throws on `None`.
  constexpr operator std::int64_t() const {
    if (!known()) detail::refuse_unknown_dimension();
    return size_;
  }

  friend constexpr bool operator==(Dim a, Dim b) = default;
  template <std::integral T>
  friend constexpr bool operator==(Dim a, T b) {
    return a.known() && a.size_ == static_cast<std::int64_t>(b);
  }

 private:
  std::int64_t size_ = -1;
};

inline constexpr Dim None;

/// The sizes of up to 8 axes. `Shape{}` has rank 0; `Shape::unknown()` has no known rank.
class Shape {
 public:
  static constexpr int max_rank = 8;

  Shape() = default;
  Shape(std::initializer_list<Dim> dims);
  template <std::convertible_to<Dim> T>
  Shape(const std::vector<T>& dims) {
    for (const T& dim : dims) push_back(dim);
  }
  static Shape unknown();

  bool has_rank() const { return rank_ >= 0; }
  /// Throws if the rank is unknown.
  int rank() const;
  /// A negative axis counts from the end. Throws if there is no such axis.
  Dim operator[](std::int64_t axis) const;
  /// Whether the rank and every dimension are known.
  bool known() const;
  /// The number of elements. Throws unless `known()`.
  std::int64_t size() const;
  void push_back(Dim dim);

  const Dim* begin() const { return dims_.data(); }
  const Dim* end() const { return dims_.data() + rank(); }

  friend bool operator==(const Shape& a, const Shape& b) = default;

 private:
  std::array<Dim, max_rank> dims_{};
  int rank_ = 0;
};

/// As Keras prints it: "(None, 4)".
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& out, const Shape& shape);
std::ostream& operator<<(std::ostream& out, Dim dim);

}  // namespace switchyard
