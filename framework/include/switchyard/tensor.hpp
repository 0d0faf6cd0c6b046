#pragma once

#include <cstdint>
#include <memory>
#include <switchyard/dtype.hpp>
#include <switchyard/shape.hpp>
#include <vector>

namespace switchyard {

namespace detail {
struct Access;
struct Node;
struct TensorAccess;
}  // namespace detail

/// A symbolic value in a graph. It has a dtype and a shape, and gets values when a Model runs.
class Tensor {
 public:
  /// Stands for no tensor. Using it in an op throws.
  Tensor() = default;

  bool defined() const { return node_ != nullptr; }
  DType dtype() const;
  /// What is known while building. `ops::shape` gives the run-time sizes.
  Shape shape() const;
  /// Throws if the rank is unknown.
  int rank() const;
  /// Whether both handles name the same value. `==` compares elements instead.
  bool is(const Tensor& other) const { return node_ == other.node_ && output_ == other.output_; }

  /// Entry `index` of the first axis; a negative index counts from the end. See also `ops::slice`.
  Tensor operator[](std::int64_t index) const;

  // Compilers quote the line of a deleted function, so the advice stands on it.
  explicit operator bool() const = delete;  // A Tensor has no value yet: write ops::cond(t, f, g).

 private:
  friend struct detail::TensorAccess;

  std::shared_ptr<const detail::Node> node_;
  std::shared_ptr<const Tensor> mask_;
  int output_ = 0;
};

using Tensors = std::vector<Tensor>;

/// An argument of an element-wise op: a Tensor, or a number that takes the other side's dtype.
class Operand {
 public:
  Operand(Tensor tensor) : tensor_(std::move(tensor)) {}
  template <detail::Number T>
  Operand(T number) : is_number_(true), kind_(dtype_of<detail::Stored<T>>) {
    if constexpr (std::is_floating_point_v<T>) {
      real_ = static_cast<double>(number);
    } else {
      integer_ = static_cast<std::int64_t>(number);
    }
  }

 private:
  friend struct detail::TensorAccess;

  Tensor tensor_;
  double real_ = 0;
  std::int64_t integer_ = 0;
  bool is_number_ = false;
  DType kind_ = float32;
};

/// Element-wise, with NumPy's broadcasting. `/` is true division; `&`, `|` and `!` are logical.
Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
Tensor operator/(const Operand& a, const Operand& b);
Tensor operator%(const Operand& a, const Operand& b);
Tensor operator==(const Operand& a, const Operand& b);
Tensor operator!=(const Operand& a, const Operand& b);
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);
Tensor operator&(const Operand& a, const Operand& b);
Tensor operator|(const Operand& a, const Operand& b);
Tensor operator-(const Tensor& x);
Tensor operator!(const Tensor& x);

/// These point the handle at a new value, as `x = x + y` does.
inline Tensor& operator+=(Tensor& x, const Operand& y) { return x = x + y; }
inline Tensor& operator-=(Tensor& x, const Operand& y) { return x = x - y; }
inline Tensor& operator*=(Tensor& x, const Operand& y) { return x = x * y; }
inline Tensor& operator/=(Tensor& x, const Operand& y) { return x = x / y; }

}  // namespace switchyard
