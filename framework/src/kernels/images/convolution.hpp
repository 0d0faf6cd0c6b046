#pragma once
// Convolution, forward and backward: general kernels, and tuned ones for float32.

#include <memory>

#include "kernels/finisher.hpp"
#include "kernels/images/geometry.hpp"

namespace switchyard::detail {

class Kernel;

template <class T>
struct ConvolutionForward {
  const T* x;
  const T* weights;
  const T* bias = nullptr;
  T* y;
  std::uint8_t* choices = nullptr;  // With pooling, if wanted.
  const float* packed = nullptr;    // From pack_for_forward.
  // For the tuned kernels, with no pooling, tanh or sigmoid. The result's rows are its pixels.
  Bounds bounds{};
  const Finisher* finisher = nullptr;  // After the bounds.
};

// Each gradient is left out if it is null.
template <class T>
struct ConvolutionBackward {
  const T* dy;
  const T* y = nullptr;                   // Needed with an activation,
  const std::uint8_t* choices = nullptr;  // with pooling,
  const T* x = nullptr;                   // and for `dweights`.
  const T* weights;
  T* dx = nullptr;
  T* dweights = nullptr;
  T* dbias = nullptr;
  const float* packed = nullptr;  // From pack_for_backward.
};

// T is float or double.
template <class T>
void general_convolution(const Convolution& c, const ConvolutionForward<T>& data);
template <class T>
void general_convolution(const Convolution& c, const ConvolutionBackward<T>& data);

// These take their threads and scratch memory from `k`, and need at least one output pixel.
void tuned_convolution(const Convolution& c, const ConvolutionForward<float>& data, Kernel& k);
void tuned_convolution(const Convolution& c, const ConvolutionBackward<float>& data, Kernel& k);

// An input that is made as it is needed.
class PixelSource {
 public:
  // Pixels are counted over the batch. `lane` is one of the kernel's threads.
  virtual void make(Index first_pixel, Index pixels, float* target, int lane) const = 0;

 protected:
  ~PixelSource() = default;
};
// Takes a few rows at a time from `source`, in place of data.x, while they stay in the cache.
void tuned_depthwise(const Convolution& c, const PixelSource& source,
                     ConvolutionForward<float> data, Kernel& k);

// The weights as the tuned kernels read them. The count and the size of the images do not matter.
std::shared_ptr<const void> pack_for_forward(const Convolution& c, const float* weights);
std::shared_ptr<const void> pack_for_backward(const Convolution& c, const float* weights);

}  // namespace switchyard::detail
