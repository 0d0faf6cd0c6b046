#pragma once
// The ways in which a tuned convolution is computed, and what they share.

#include "kernels/images/bands.hpp"
#include "kernels/images/convolution.hpp"

namespace switchyard::detail {

// Does what the bounds leave to do, for some outputs without pooling.
void finish_region(const Convolution& c, const ConvolutionForward<float>& data,
                   const Region& region);
// Finishes some pools, from their outputs in `z`. A vector past its end must be readable.
void pool_and_activate(const Convolution& c, const ConvolutionForward<float>& data, const float* z,
                       Index first_pool, Index pools);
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

// How the bands of a backward pass are cut and shared out.
struct Sweep {
  Sweep(const Convolution& convolution, const ConvolutionBackward<float>& operands,
        Index cell_height, Index cell_width, Index (*pixels)(const Convolution&, Index workers),
        Kernel& k);

  const Convolution& c;
  const ConvolutionBackward<float>& data;
  Kernel& kernel;
  Bands bands;
  Index grain;  // Of bands.
  Index workers;
};

class BackwardMethod {
 public:
  BackwardMethod(const BackwardMethod&) = delete;
  BackwardMethod& operator=(const BackwardMethod&) = delete;
  virtual ~BackwardMethod() = default;

  // Writes all the wanted gradients.
  void run() const;

 protected:
  explicit BackwardMethod(const Sweep& sweep) : sweep_(sweep), c_(sweep.c), bands_(sweep.bands) {}

  virtual void add_band(const BandWork& work) const = 0;
  // A method may sum the weights' gradient in a form of its own.
  virtual Index weight_sum_count() const { return c_.depth() * c_.filters; }
  virtual void finish_weights(float* sums, float* dweights) const {
    std::copy_n(sums, weight_sum_count(), dweights);
  }

  template <class T>
  PerWorker<T> per_worker(Index size) const {
    return {sweep_.kernel, sweep_.workers, size};
  }

  const Sweep& sweep_;
  const Convolution& c_;
  const Bands& bands_;

 private:
  BandWork start(const Band& band, Index worker, float* space) const;
};

// For pooled convolutions.
bool suits_sparse_gradients(const Sweep& sweep);
void find_sparse_gradients(const Sweep& sweep);

// For 3x3 windows. Weights are (3, 3, rows, columns), and packing needs space to work in.
bool suits_winograd(const Convolution& c);
Index winograd_packed_size(Index rows, Index columns);
Index winograd_packing_space(Index rows, Index columns);
void pack_for_winograd(const float* weights, Index rows, Index columns, float* space,
                       float* packed);
void convolve_by_winograd(const Convolution& c, const ConvolutionForward<float>& data,
                          Threads& threads, Kernel& k);
// Without pooling.
void find_winograd_gradients(const Convolution& c, const ConvolutionBackward<float>& data,
                             Kernel& k);

}  // namespace switchyard::detail
