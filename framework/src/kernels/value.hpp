#pragma once

#include <switchyard/array.hpp>

#include "core/elements.hpp"
#include "kernels/arena.hpp"

namespace switchyard::detail {

// What a tensor's memory holds.
enum class Form : std::uint8_t {
  dense,
  factors,   // A weight's gradient; see kernels/factored.hpp.
  rows,      // A table's gradient; see kernels/row_list.hpp.
  tape,      // What one op with bodies keeps for another; see graph/bodies.hpp.
  left_out,  // Nothing: an optional input that was not given, or an output that nobody wants.
};

struct Type {
  DType dtype = float32;
  Dims shape;
  // For an integer scalar that holds a size: which unknown size it is.
  Index symbol = unknown_size;
  Form form = Form::dense;

  static Type left_out(DType dtype) { return {dtype, {}, unknown_size, Form::left_out}; }
  bool is_left_out() const { return form == Form::left_out; }
};

// The gradient of a tape is a tape of its entries' gradients.
inline bool is_differentiable(const Type& type) {
  return type.form == Form::tape || (type.form == Form::dense && is_real(type.dtype));
}

// A tensor at run time. While building, `data` is set only where the values are known.
struct Value : Type {
  void* data = nullptr;    // Null if it is left out.
  Block* block = nullptr;  // Null for memory that the run does not own.
  Index size = 1;
  std::uint64_t shape_version = 0;
  bool present = false;  // False for a gradient that does not exist in this run.

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
  Index bytes() const { return size * bytes_of(dtype); }
  void set_shape(const Dims& dims) {
    if (shape == dims) return;
    size = dims.size();
    shape = dims;
    ++shape_version;
  }
};

// Gives `value` memory for its shape.
inline void allocate_value(Value& value, Arena& arena) {
  value.block = arena.take(value.bytes());
  value.data = value.block->data();
  value.present = true;
}

// Makes `value` share the memory of `source`, under its own shape.
inline void share_memory(Value& value, const Value& source) {
  Arena::retain(source.block);
  value.block = source.block;
  value.data = source.data;
  value.present = true;
}

inline void alias_value(Value& value, const Value& source) {
  value.set_shape(source.shape);
  value.form = source.form;
  share_memory(value, source);
}

inline void mark_absent(Value& value) {
  value.present = false;
  value.block = nullptr;
}

// Gives up the memory. The shape stays readable.
inline void release_value(Value& value) {
  Arena::release(value.block);
  value.block = nullptr;
}

// A read-only view of an Array, and the reverse.
Value borrow_value(const Array& array);
Array borrow_array(const Value& value);

}  // namespace switchyard::detail
