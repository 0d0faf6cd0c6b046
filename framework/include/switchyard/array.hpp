#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <switchyard/dtype.hpp>
#include <switchyard/error.hpp>
#include <switchyard/shape.hpp>
#include <vector>

namespace xt {
template <class D>
class xexpression;
}  // namespace xt

namespace switchyard {

namespace detail {
// Defined in <switchyard/xtensor.hpp>, so that code without xtensor compiles quickly.
template <class T>
struct XtensorBridge;
struct ArrayAccess;
}  // namespace detail

/// Concrete values in row-major order. A cheap handle: copies share the values.
class Array {
 public:
  /// No values: float32 of shape (0,).
  Array() = default;
  /// Rank 0.
  template <detail::Number T>
  Array(T value) : Array(zeros({}, dtype_of<detail::Stored<T>>)) {
    mutable_values<detail::Stored<T>>()[0] = static_cast<detail::Stored<T>>(value);
  }
  /// Copies any xtensor container, view or expression, whatever its layout.
  template <class E>
  Array(const xt::xexpression<E>& expression)
      : Array(detail::XtensorBridge<detail::Stored<typename E::value_type>>::from(
            expression.derived_cast())) {}
  /// One text for each row: see `from`.
  template <std::same_as<std::vector<std::string>> Texts>
  Array(const Texts& texts) : Array(from(texts, {texts.size()})) {}

  static Array zeros(const Shape& shape, DType dtype = float32);
  /// Copies `values`. Throws unless their count fits `shape`.
  template <Element T>
  static Array from(const std::vector<T>& values, const Shape& shape) {
    check_count(values.size(), shape);
    Array array = zeros(shape, dtype_of<T>);
    std::copy(values.begin(), values.end(), array.mutable_values<T>().begin());
    return array;
  }
  /// Texts, as uint8 with one more axis than `shape`, which holds each one's UTF-8 bytes and then
  /// zeros.
  template <std::same_as<std::string> Text>
  static Array from(const std::vector<Text>& texts, const Shape& shape) {
    return from_texts(texts, shape);
  }
  /// A read-only view of the caller's memory, which must outlive every copy of the handle.
  template <Element T>
  static Array borrow(const T* values, const Shape& shape) {
    return borrow(values, shape, dtype_of<T>);
  }
  static Array borrow(const void* values, const Shape& shape, DType dtype);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  std::int64_t size() const { return size_; }
  /// Whether it was made of texts. Those are never taken for numbers.
  bool holds_texts() const { return holds_texts_; }

  /// The values, without a copy. Throws unless T is the dtype.
  template <Element T>
  std::span<const T> values() const {
    check_dtype(dtype_of<T>);
    return {static_cast<const T*>(data()), static_cast<std::size_t>(size_)};
  }
  /// As `values`; also throws on borrowed memory.
  template <Element T>
  std::span<T> mutable_values() {
    check_dtype(dtype_of<T>);
    return {static_cast<T*>(mutable_data()), static_cast<std::size_t>(size_)};
  }
  const void* data() const { return data_; }
  void* mutable_data();

  /// A copy as `xt::xarray<T>`, converted as by `astype`.
  template <Element T>
  auto as() const {
    return detail::XtensorBridge<T>::copy(*this);
  }
  /// A read-only xtensor view that keeps the values alive. Throws unless T is the dtype.
  template <Element T>
  auto view() const {
    return detail::XtensorBridge<T>::view(*this);
  }
  /// The only value, converted as by `astype`. Throws if there are more or none.
  template <Element T>
  T item() const {
    check_single();
    return astype(dtype_of<T>).template values<T>()[0];
  }

  /// A copy with its own memory. Throws if an integer or boolean dtype would change a value.
  Array astype(DType dtype) const;
  /// A copy with its own memory.
  Array copy() const { return astype(dtype_); }
  /// The same values under another shape of equal size.
  Array reshape(const Shape& shape) const;
  /// Rows `begin` up to `end` of the first axis, sharing the values.
  Array rows(std::int64_t begin, std::int64_t end) const;

 private:
  friend struct detail::ArrayAccess;
  static Array from_texts(const std::vector<std::string>& texts, const Shape& shape);
  static void check_count(std::size_t count, const Shape& shape);
  void check_dtype(DType wanted) const;
  void check_single() const;

  std::shared_ptr<void> owner_;
  const void* data_ = nullptr;
  Shape shape_{0};
  std::int64_t size_ = 0;
  DType dtype_ = float32;
  bool holds_texts_ = false;
};

/// Writes the first values, flat, and the shape.
std::ostream& operator<<(std::ostream& out, const Array& array);

}  // namespace switchyard
