// The forward recursion, on logarithms. For each count of labels that a path has spelt, it keeps
// the paths that stand on the last of them, and those that have gone on to a blank.
#include "scores/ctc.hpp"

#include <limits>
#include <switchyard/ops.hpp>

#include "ops/internal.hpp"
#include "ops/switch/switch.hpp"

namespace switchyard::detail {
namespace {

using namespace ops;

// The logarithm of zero. A true infinity would make gradients NaN.
constexpr double impossible = -1e30;

Tensor log_of_sum(const Tensor& a, const Tensor& b) {
  const Tensor peak = stop_gradient(maximum(a, b));
  return peak + ops::log(ops::exp(a - peak) + ops::exp(b - peak));
}

// Each entry moves up to the next count.
Tensor shifted(const Tensor& x, double first) {
  return pad(slice(x, {{}, {0, -1}}), {{0, 0}, {1, 0}}, first);
}

// A label that is negative, a fraction, or a blank before the last label gets a number beyond the
// classes, so that looking it up fails.
Tensor checked_labels(const Tensor& labels, const Tensor& lengths, const Tensor& classes) {
  const Tensor whole = cast(labels, int32);
  const Tensor is_padding = arange(dim(labels, 1)) >= lengths;
  return where(
      (cast(whole, labels.dtype()) == labels) & ((whole > 0) | (is_padding & (whole == 0))), whole,
      classes);
}

}  // namespace

Tensor ctc_loss(const Tensor& labels, const Tensor& logits) {
  require(labels.rank() == 2 && logits.rank() == 3,
          "CTC needs labels of shape (rows, length) and logits of shape (rows, steps, classes), "
          "got {} and {}",
          dims_of(labels), dims_of(logits));
  const DType dtype = logits.dtype();
  const Tensor lengths = sum(labels != 0, 1, true);
  // A count of 0 has no label. The blank stands in, and so its probability comes along.
  const Tensor spelt = pad(checked_labels(labels, lengths, dim(logits, 2)), {{0, 0}, {1, 0}});
  const Tensor for_each_step = cast(zeros_like(slice(logits, {{}, {}, {0, 1}})), int32);
  const Tensor emissions =
      take_along_axis(log_softmax(logits), expand_dims(spelt, 1) + for_each_step, 2);
  // A label that repeats needs a blank before it.
  const Tensor toll = cast(spelt == shifted(spelt, 0), dtype) * impossible;

  const auto step = [&](const Tensor& on_label, const Tensor& on_blank, const Tensor& emitted) {
    const Tensor arriving =
        log_of_sum(shifted(on_blank, impossible), shifted(on_label, impossible) + toll);
    return Tensors{log_of_sum(on_label, arriving) + emitted,
                   log_of_sum(on_blank, on_label) + slice(emitted, {{}, {0, 1}})};
  };
  const Tensor nowhere = cast(zeros_like(spelt), dtype) + impossible;
  const Tensors last = scan(step, {nowhere, shifted(nowhere, 0)}, {emissions},
                            {.axis = 1, .name = std::string(hidden_switch)})
                           .carried;
  const Tensor total = squeeze(take_along_axis(log_of_sum(last[0], last[1]), lengths, 1), 1);
  return where(total < impossible / 2, std::numeric_limits<double>::infinity(), -total);
}

}  // namespace switchyard::detail
