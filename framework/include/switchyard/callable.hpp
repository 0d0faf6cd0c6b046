#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <optional>
#include <ranges>
#include <switchyard/tensor.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace switchyard {

namespace detail {

template <class F>
concept LayerLike = requires(const F& f, const Tensors& inputs) {
  { f.call(inputs) } -> std::same_as<Tensors>;
};

template <class F>
concept TensorFunction = LayerLike<F> || std::invocable<F&> || std::invocable<F&, Tensor> ||
    std::invocable<F&, Tensor, Tensor> || std::invocable<F&, Tensor, Tensor, Tensor> ||
    std::invocable<F&, Tensors>;

void check_input_count(std::size_t taken, std::size_t given);
inline Tensors as_tensors(Tensors tensors) { return tensors; }
inline Tensors as_tensors(Tensor tensor) { return {std::move(tensor)}; }

}  // namespace detail

/// A layer, a model, or a function that returns a Tensor or Tensors. The function takes nothing,
/// one to three Tensor arguments, or `const Tensors&`.
class Callable {
 public:
  Callable() = default;
  template <class F>
  requires(!std::same_as<F, Callable>) && detail::TensorFunction<F> Callable(F f) {
    // An empty std::function or a null pointer leaves this undefined.
    if constexpr (std::is_pointer_v<F> || requires { f.target_type(); }) {
      if (f == nullptr) return;
    }
    function_ = [f = std::move(f)](const Tensors& in) mutable { return apply(f, in); };
  }
  Callable(const Tensor&) = delete;  // A branch is a function: write [&] { return tensor; }

  bool defined() const { return static_cast<bool>(function_); }
  /// Throws if it is not defined.
  Tensors operator()(const Tensors& inputs) const;

 private:
  template <class F>
  static Tensors apply(F& f, const Tensors& in) {
    if constexpr (detail::LayerLike<F>) {
      return f.call(in);
    } else if constexpr (std::invocable<F&>) {
      return detail::as_tensors(f());
    } else if constexpr (std::invocable<F&, Tensor>) {
      detail::check_input_count(1, in.size());
      return detail::as_tensors(f(in[0]));
    } else if constexpr (std::invocable<F&, Tensor, Tensor>) {
      detail::check_input_count(2, in.size());
      return detail::as_tensors(f(in[0], in[1]));
    } else if constexpr (std::invocable<F&, Tensor, Tensor, Tensor>) {
      detail::check_input_count(3, in.size());
      return detail::as_tensors(f(in[0], in[1], in[2]));
    } else {
      return detail::as_tensors(f(in));
    }
  }

  std::function<Tensors(const Tensors&)> function_;
};

/// One branch of a switch: a Callable, keyed by its position or written `{key, callable}`.
class Branch {
 public:
  template <detail::TensorFunction F>
  Branch(F f) : parts_{{}, std::move(f)} {}
  Branch(int key, Callable f) : parts_{key, std::move(f)} {}
  Branch(const Tensor&) = delete;  // A branch is a function: write [&] { return tensor; }

  /// Empty if its position is its key.
  std::optional<int> key() const { return parts_.key; }
  const Callable& callable() const { return parts_.callable; }

 private:
  friend struct detail::Access;
  struct {
    std::optional<int> key;
    Callable callable;
  } parts_;
};

/// The branches of a switch: a braced list, or a container of layers, functions or Branches.
class Branches {
 public:
  Branches(std::initializer_list<Branch> branches) : parts_(branches) {}
  template <std::ranges::range R>
  requires std::convertible_to<std::ranges::range_value_t<R>, Branch> Branches(const R& branches)
      : parts_(std::ranges::begin(branches), std::ranges::end(branches)) {}

 private:
  friend struct detail::Access;
  std::vector<Branch> parts_;
};

}  // namespace switchyard
