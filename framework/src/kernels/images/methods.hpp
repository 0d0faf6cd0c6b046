#pragma once
// The ways in which a tuned convolution is computed, and what they share.

#include "kernels/images/bands.hpp"
#include "kernels/images/convolution.hpp"

namespace switchyard::detail {

inline ConvolutionForward<float> with_relu_as_bounds(const Convolution& c,
                                                     ConvolutionForward<float> data) {
  if (c.activation == FusedActivation::relu) data.bounds.low = std::max(data.bounds.low, 0.F);
  return data;
}
// Whether the bounds leave something to do to the outputs, and doing that to some of them.
inline bool needs_finishing(const Convolution& c, const ConvolutionForward<float>& data) {
  return data.finisher != nullptr ||
         (c.activation != FusedActivation::none && c.activation != FusedActivation::relu);
}
void finish_region(const Convolution& c, const ConvolutionForward<float>& data,
                   const Region& region);
// `target` is (columns, rows).
void transpose_matrix(const float* source, Index rows, Index columns, float* target);

// One band of the backward pass. `x` and `dx` are null if their gradient is not wanted.
struct BandWork {
  Band band;
  Index worker;
  const float* dz;  // The gradient before the activation, laid out as the band's outputs.
  const std::uint8_t* choices;
  const float* x;
  float* weight_sums;
  float* dx;
};

// Each worker takes a fixed run of bands, and finds all three gradients of a band while it is in
// the cache. The workers' sums for the weights are then added in order.
class BackwardMethod {
 public:
  BackwardMethod(const BackwardMethod&) = delete;
  BackwardMethod& operator=(const BackwardMethod&) = delete;
  virtual ~BackwardMethod() = default;

  // Writes all the wanted gradients.
  void run() const;

 protected:
  // One worker takes each run of `grain` bands.
  BackwardMethod(const Convolution& c, const ConvolutionBackward<float>& data, Kernel& k,
                 Index bands, Index grain);

  virtual Band band_at(Index index) const = 0;
  // `x` and `dx` are those of the whole batch.
  virtual void visit(BandWork work) const = 0;
  // Whether a vector past the end of dz must be readable.
  virtual bool overreads() const { return false; }
  // A method may sum the weights' gradient in an order of its own.
  virtual void finish_weights(float* sums, float* dweights) const {
    std::copy_n(sums, c_.depth() * c_.filters, dweights);
  }

  Index bands_count() const { return bands_count_; }
  Index workers() const { return workers_; }
  template <class T>
  PerWorker<T> per_worker(Index size) const {
    return {kernel_, workers_, size};
  }

  const Convolution& c_;
  const ConvolutionBackward<float>& data_;

 private:
  const float* before_activation(const Band& band, float* space) const;

  Kernel& kernel_;
  Index bands_count_, grain_, workers_;
};

// Finds pixels through the tables of its bands, and adds to dx.
class TablesMethod : public BackwardMethod {
 protected:
  TablesMethod(const Convolution& c, const ConvolutionBackward<float>& data, Kernel& k,
               const Bands& bands);

  virtual void add_band(const BandWork& work) const = 0;

  // Windows that lie side by side write dx instead.
  static bool overwrites(const Convolution& c) { return c.tiles() && c.pool_area() == 1; }

  const Bands& bands_;

 private:
  Band band_at(Index index) const final { return bands_[index]; }
  void visit(BandWork work) const final;

  PerWorker<float> padded_x_, padded_dx_;
};

// Its bands are whole images, read in place, of which it writes dx.
class ImagesMethod : public BackwardMethod {
 protected:
  // Small images are taken together, up to about `wanted_pixels` outputs.
  ImagesMethod(const Convolution& c, const ConvolutionBackward<float>& data, Kernel& k,
               Index wanted_pixels);

  virtual void add_band(const BandWork& work) const = 0;
  Index most_images() const { return ceil_div(c_.images, bands_count()); }

 private:
  Band band_at(Index index) const final;
  void visit(BandWork work) const final;
};

// For pooled convolutions.
bool suits_sparse_gradients(const Convolution& c, const Bands& bands);
void find_sparse_gradients(const Convolution& c, const ConvolutionBackward<float>& data, Kernel& k,
                           const Bands& bands);

void convolve_depthwise(const Convolution& c, const ConvolutionForward<float>& data,
                        Threads& threads);
void find_depthwise_gradients(const Convolution& c, const ConvolutionBackward<float>& data,
                              Kernel& k);

}  // namespace switchyard::detail
