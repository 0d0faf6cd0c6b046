#include "ops/loop/product_sum.hpp"

#include "kernels/product.hpp"

namespace switchyard::detail {

void ProductSum::add(const Value& a, const Value& b, const RunContext& context) {
  const Index rows = a.shape.product(0, a.shape.rank() - 1);
  const Dims shape{a.shape.back(), b.shape.back()};
  sum_.set_shape(shape);
  if (rows == 0 || rows >= most_waiting / 2)
    return add_product(a.as<float>(), b.as<float>(), rows, context);
  if (waiting_ == nullptr)
    waiting_ = context.arena->take(most_waiting * (shape[0] + shape[1]) * bytes_of(float32));
  if (waiting_rows_ + rows > most_waiting) add_waiting(context);
  copy_bytes(waiting_a() + waiting_rows_ * shape[0], a.data, a.bytes());
  copy_bytes(waiting_b() + waiting_rows_ * shape[1], b.data, b.bytes());
  waiting_rows_ += rows;
}

Value ProductSum::take(const RunContext& context) {
  if (waiting_rows_ > 0) add_waiting(context);
  Arena::release(std::exchange(waiting_, nullptr));
  return std::exchange(sum_, {});
}

void ProductSum::add_waiting(const RunContext& context) {
  add_product(waiting_a(), waiting_b(), std::exchange(waiting_rows_, 0), context);
}

void ProductSum::add_product(const float* a, const float* b, Index rows,
                             const RunContext& context) {
  const bool accumulates = sum_.present;
  if (!accumulates) allocate_value(sum_, *context.arena);
  tuned_product({.m = sum_.shape[0],
                 .n = sum_.shape[1],
                 .k = rows,
                 .a = {a, sum_.shape[0], true},
                 .b = {b, sum_.shape[1]},
                 .c = sum_.as<float>(),
                 .c_stride = sum_.shape[1],
                 .accumulate = accumulates},
                *context.threads);
}

}  // namespace switchyard::detail
