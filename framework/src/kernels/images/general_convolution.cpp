// Convolution as it is defined, one output at a time.
#include "kernels/images/convolution.hpp"

namespace switchyard::detail {
namespace {

// One value of the result, which stands for a pool of convolution outputs.
struct Output {
  Index offset, choice_offset;
  Index image, row, column, filter;
};

template <class Visit>
void for_each_output(const Convolution& c, const Visit& visit) {
  const Index height = c.vertical.output / c.pool_height;
  const Index width = c.horizontal.output / c.pool_width;
  for (Index pool = 0; pool < c.images * height * width; ++pool) {
    for (Index filter = 0; filter < c.filters; ++filter) {
      visit(Output{pool * c.filters + filter, pool * choices_stride(c.filters) + filter,
                   pool / width / height, pool / width % height, pool % width, filter});
    }
  }
}

// Calls visit(offset in x, offset in the weights) for each term of one member of a pool.
template <class Visit>
void for_each_term(const Convolution& c, const Output& out, Index member, const Visit& visit) {
  const Index channels = c.group_channels();
  const Index first_channel = out.filter / c.group_filters() * channels;
  for (Index i = 0; i < c.vertical.size; ++i) {
    const Index row = c.vertical.position(out.row * c.pool_height + member / c.pool_width, i);
    for (Index j = 0; j < c.horizontal.size && c.vertical.contains(row); ++j) {
      const Index column =
          c.horizontal.position(out.column * c.pool_width + member % c.pool_width, j);
      if (!c.horizontal.contains(column)) continue;
      const Index pixel = (out.image * c.vertical.input + row) * c.horizontal.input + column;
      for (Index channel = 0; channel < channels; ++channel) {
        visit(pixel * c.channels + first_channel + channel,
              ((i * c.horizontal.size + j) * channels + channel) * c.filters + out.filter);
      }
    }
  }
}

}  // namespace

template <class T>
void general_convolution(const Convolution& c, const ConvolutionForward<T>& data) {
  for_each_output(c, [&](const Output& out) {
    double best = 0;
    for (Index member = 0; member < c.pool_area(); ++member) {
      double sum = data.bias != nullptr ? data.bias[out.filter] : 0;
      for_each_term(c, out, member, [&](Index x, Index w) { sum += data.x[x] * data.weights[w]; });
      if (member > 0 && !(sum > best) && !std::isnan(sum)) continue;
      best = sum;
      if (data.choices != nullptr)
        data.choices[out.choice_offset] = static_cast<std::uint8_t>(member);
    }
    data.y[out.offset] = static_cast<T>(activate(c.activation, best));
  });
}

template <class T>
void general_convolution(const Convolution& c, const ConvolutionBackward<T>& data) {
  if (data.dx != nullptr) std::fill_n(data.dx, c.images * c.image_size(), 0);
  if (data.dweights != nullptr) std::fill_n(data.dweights, c.depth() * c.filters, 0);
  if (data.dbias != nullptr) std::fill_n(data.dbias, c.filters, 0);
  for_each_output(c, [&](const Output& out) {
    T dz = data.dy[out.offset];
    if (c.activation != FusedActivation::none)
      dz = static_cast<T>(activation_gradient(c.activation, dz, data.y[out.offset]));
    if (data.dbias != nullptr) data.dbias[out.filter] += dz;
    const Index member = c.pool_area() > 1 ? data.choices[out.choice_offset] : 0;
    for_each_term(c, out, member, [&](Index x, Index w) {
      if (data.dx != nullptr) data.dx[x] += dz * data.weights[w];
      if (data.dweights != nullptr) data.dweights[w] += dz * data.x[x];
    });
  });
}

template void general_convolution(const Convolution&, const ConvolutionForward<float>&);
template void general_convolution(const Convolution&, const ConvolutionForward<double>&);
template void general_convolution(const Convolution&, const ConvolutionBackward<float>&);
template void general_convolution(const Convolution&, const ConvolutionBackward<double>&);

}  // namespace switchyard::detail
