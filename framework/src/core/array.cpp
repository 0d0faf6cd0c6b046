#include <ostream>
#include <switchyard/array.hpp>

#include "core/elements.hpp"
#include "core/memory.hpp"
#include "core/texts.hpp"

namespace switchyard {

using namespace detail;

Array Array::borrow(const void* values, const Shape& shape, DType dtype) {
  Array array;
  array.data_ = values;
  array.shape_ = shape;
  array.size_ = shape.size();
  array.dtype_ = dtype;
  require(values != nullptr || array.size_ == 0, "cannot borrow shape {} from a null pointer",
          shape);
  return array;
}

Array Array::zeros(const Shape& shape, DType dtype) {
  const Index bytes = shape.size() * bytes_of(dtype);
  std::shared_ptr<void> memory = allocate(bytes);
  zero_bytes(memory.get(), bytes);
  Array array = borrow(memory.get(), shape, dtype);
  array.owner_ = std::move(memory);
  return array;
}

Array Array::from_texts(const std::vector<std::string>& texts, const Shape& shape) {
  check_count(texts.size(), shape);
  Index longest = 1;
  for (const std::string& text : texts) longest = std::max(longest, std::ssize(text));
  Array array = zeros(Dims(shape).followed_by({longest}).to_shape(), uint8);
  array.holds_texts_ = true;
  for (std::size_t i = 0; i < texts.size(); ++i)
    texts[i].copy(static_cast<char*>(array.mutable_data()) + i * longest, longest);
  return array;
}

std::vector<std::string_view> detail::texts_in(const Array& texts) {
  require(texts.dtype() == uint8 && texts.shape().rank() > 0, "needs texts, got {} of shape {}",
          texts.dtype(), texts.shape());
  const Index bytes = texts.shape()[-1];
  std::vector<std::string_view> views;
  for (Index start = 0; start < texts.size(); start += bytes) {
    views.push_back(without_padding(
        {static_cast<const char*>(texts.data()) + start, static_cast<std::size_t>(bytes)}));
  }
  return views;
}

void* Array::mutable_data() {
  require(owner_ != nullptr || size_ == 0, "a borrowed Array is read-only; write to its copy()");
  return const_cast<void*>(data_);
}

Array Array::astype(DType dtype) const {
  require(!holds_texts_ || dtype == uint8, "the Array holds texts, not numbers");
  check_exact(data_, dtype_, dtype, size_);
  Array result = zeros(shape_, dtype);
  result.holds_texts_ = holds_texts_;
  convert(data_, dtype_, result.mutable_data(), dtype, size_);
  return result;
}

Array Array::reshape(const Shape& shape) const {
  check_count(size_, shape);
  Array result = *this;
  result.shape_ = shape;
  return result;
}

Array Array::rows(std::int64_t begin, std::int64_t end) const {
  Dims dims(shape_);
  require(dims.rank() > 0 && begin >= 0 && begin <= end && end <= dims[0],
          "shape {} has no rows {} to {}", shape_, begin, end);
  const Index row_size = dims.product(1, dims.rank());
  dims[0] = end - begin;
  Array result = *this;
  result.data_ = as_bytes(data_) + begin * row_size * bytes_of(dtype_);
  result.shape_ = dims.to_shape();
  result.size_ = dims[0] * row_size;
  return result;
}

void Array::check_count(std::size_t count, const Shape& shape) {
  require(static_cast<Index>(count) == shape.size(), "{} values do not fit shape {}", count, shape);
}

void Array::check_dtype(DType wanted) const {
  require(wanted == dtype_, "the Array holds {}, not {}; as<T>() and astype convert", dtype_,
          wanted);
}

void Array::check_single() const {
  require(size_ == 1, "item() needs one value, but the shape is {}", shape_);
}

std::ostream& operator<<(std::ostream& out, const Array& array) {
  constexpr Index most_shown = 24;
  std::vector<std::string> shown;
  visit_dtype(array.dtype(), [&]<class T>(T) {
    for (const T value : array.values<T>().first(std::min(array.size(), most_shown)))
      shown.push_back(fmt::format("{}", value));
  });
  if (array.size() > most_shown) shown.emplace_back("...");
  if (array.shape().rank() == 0) return out << shown[0];
  return out << '[' << join(shown) << "] of shape " << array.shape();
}

}  // namespace switchyard
