// Depthwise convolution, forward and backward, in strips of rows.
#include <cstring>
#include <numeric>

#include "kernels/images/depthwise_rows.hpp"
#include "kernels/images/methods.hpp"

namespace switchyard::detail {
namespace {

// In floats. A strip of outputs is still in the cache when it is finished.
constexpr Index strip_size = 32 * Index{1024};

// The tiles run along rows, so a sequence had better be one row. Its memory is the same.
Convolution along_rows(Convolution c) {
  if (c.horizontal.input == 1 && c.horizontal.output == 1 && c.horizontal.size == 1)
    std::swap(c.vertical, c.horizontal);
  return c;
}

Index strip_rows(const Convolution& c) {
  return ceil_div(strip_size, c.horizontal.output * c.channels);
}

template <class T>
Grid<T> grid_of(T* data, Index width, Index channels) {
  return {data, width * channels, channels};
}

void convolve_strip(const Convolution& c, const ConvolutionForward<float>& data, Index image,
                    const DepthwiseRows& rows) {
  const Index width = c.horizontal.output;
  const Index first = image * c.vertical.output * width;
  depthwise_forward(rows, grid_of(data.weights, c.horizontal.size, c.channels), data.bias,
                    data.bounds, grid_of(data.y + first * c.channels, width, c.channels));
  finish_region(c, data,
                {first + rows.begin * width, (rows.end - rows.begin) * width, 0, c.channels});
}

// The inputs at offset, offset + stride, ... are under every so many taps. Their gradient is a
// convolution of dz, without a stride, with those taps in reverse.
struct Phase {
  Window window;
  Index first_tap = 0, tap_step = 0;
};

Phase phase_of(const Window& w, Index offset) {
  const Index shared = std::gcd(w.stride, w.dilation);
  Phase phase{{.input = w.output,
               .output = ceil_div(w.input - offset, w.stride),
               .size = 0,
               .dilation = w.dilation / shared}};
  for (Index tap = 0; tap < w.size; ++tap) {
    const Index distance = tap * w.dilation - w.before - offset;
    if (distance % w.stride != 0) continue;
    ++phase.window.size;
    phase.window.before = distance / w.stride;
    phase.first_tap = tap;
  }
  phase.tap_step = -w.stride / shared;
  return phase;
}

class DepthwiseMethod : public ImagesMethod {
 public:
  DepthwiseMethod(const Convolution& c, const ConvolutionBackward<float>& data, Kernel& k)
      : ImagesMethod(c, data, k, 1) {}

  void add_band(const BandWork& work) const override {
    const Window& v = c_.vertical;
    const Window& h = c_.horizontal;
    const Index strip = strip_rows(c_);
    for (Index row = 0; row < std::max(v.output, ceil_div(v.input, v.stride)); row += strip) {
      if (work.x != nullptr) {
        depthwise_weight_gradient({v, h, c_.channels, work.x, row, std::min(row + strip, v.output)},
                                  grid_of(work.dz, h.output, c_.channels),
                                  grid_of(work.weight_sums, h.size, c_.channels));
      }
      if (work.dx != nullptr) find_input_gradient(work, row, row + strip);
    }
  }

 private:
  // For these rows of each phase.
  void find_input_gradient(const BandWork& work, Index begin, Index end) const {
    const Window& v = c_.vertical;
    const Window& h = c_.horizontal;
    const auto weights = grid_of(data_.weights, h.size, c_.channels);
    const auto dx = grid_of(work.dx, h.input, c_.channels);
    for (Index top = 0; top < std::min(v.stride, v.input); ++top) {
      const Phase down = phase_of(v, top);
      for (Index left = 0; left < std::min(h.stride, h.input); ++left) {
        const Phase across = phase_of(h, left);
        depthwise_forward({down.window, across.window, c_.channels, work.dz, begin,
                           std::min(end, down.window.output)},
                          {weights.at(down.first_tap, across.first_tap),
                           down.tap_step * weights.row_step, across.tap_step * weights.column_step},
                          nullptr, {},
                          {dx.at(top, left), v.stride * dx.row_step, h.stride * dx.column_step});
      }
    }
  }
};

}  // namespace

void convolve_depthwise(const Convolution& convolution, const ConvolutionForward<float>& data,
                        Threads& threads) {
  const Convolution c = along_rows(convolution);
  const Index height = c.vertical.output;
  const Index strips = std::min(
      height, round_up(ceil_div(height, strip_rows(c)), ceil_div(threads.count(), c.images)));
  threads.for_each(c.images * strips, [&](Index task, int /*lane*/) {
    const Index image = task / strips;
    const Index begin = height * (task % strips) / strips;
    const Index end = height * (task % strips + 1) / strips;
    convolve_strip(
        c, data, image,
        {c.vertical, c.horizontal, c.channels, data.x + image * c.image_size(), begin, end});
  });
}

void tuned_depthwise(const Convolution& c, const PixelSource& source,
                     ConvolutionForward<float> data, Kernel& k) {
  data = with_relu_as_bounds(c, data);
  const Window& v = c.vertical;
  const Index row_size = c.horizontal.input * c.channels;
  const Index strip = ceil_div(2 * strip_size, row_size * v.stride);
  const Index workers = k.threads().count();
  const Index parts = std::min(v.output, workers / std::gcd(workers, c.images));
  const PerWorker<float> buffers(k, workers, std::min(v.reach(strip), v.input) * row_size);
  k.threads().for_each(c.images * parts, [&](Index task, int lane) {
    const Index image = task / parts;
    const Index last = v.output * (task % parts + 1) / parts;
    float* held = buffers[lane];
    Index top = 0;  // The input rows that are held.
    Index bottom = 0;
    for (Index row = v.output * (task % parts) / parts; row < last; row += strip) {
      const Index end = std::min(row + strip, last);
      const Index next_top = std::clamp<Index>(v.position(row, 0), 0, v.input);
      const Index kept = std::max<Index>(bottom - next_top, 0);
      if (kept > 0)
        std::memmove(held, held + (next_top - top) * row_size, kept * row_size * sizeof(float));
      top = next_top;
      bottom = std::clamp(v.position(end - 1, v.size - 1) + 1, top, v.input);
      source.make((image * v.input + top + kept) * c.horizontal.input,
                  (bottom - top - kept) * c.horizontal.input, held + kept * row_size, lane);
      Window part = v;
      part.input = bottom - top;
      part.before += top;
      convolve_strip(c, data, image, {part, c.horizontal, c.channels, held, row, end});
    }
  });
}

void find_depthwise_gradients(const Convolution& c, const ConvolutionBackward<float>& data,
                              Kernel& k) {
  const Convolution turned = along_rows(c);
  DepthwiseMethod(turned, data, k).run();
}

}  // namespace switchyard::detail
