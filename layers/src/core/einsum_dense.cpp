#include <switchyard/layers/einsum_dense.hpp>

#include "base/families.hpp"
#include "base/shapes.hpp"
#include "weights/fans.hpp"

namespace switchyard {
namespace detail {
namespace {

// The letters of an equation. An ellipsis stands at the same end of the input and the output.
struct Equation {
  Equation() = default;
  explicit Equation(const std::string& text) {
    const std::size_t comma = text.find(','), arrow = text.find("->");
    require(comma < arrow && arrow != std::string::npos,
            R"(the equation "{}" is not of the form "input,kernel->output")", text);
    input = text.substr(0, comma);
    kernel = text.substr(comma + 1, arrow - comma - 1);
    output = text.substr(arrow + 2);
    elides_front = input.starts_with("...") && output.starts_with("...");
    elides_back = !elides_front && input.ends_with("...") && output.ends_with("...");
    for (std::string* letters : {&input, &output}) {
      if (elides_front || elides_back) letters->erase(elides_front ? 0 : letters->size() - 3, 3);
    }
    const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0; };
    for (const std::string* letters : {&input, &kernel, &output}) {
      require(!letters->empty() && std::ranges::all_of(*letters, is_letter),
              R"(the equation "{}" needs letters, and "..." only at one end of both the input )"
              "and the output",
              text);
    }
  }

  std::string input, kernel, output;
  bool elides_front = false, elides_back = false;
};

bool has(const std::string& letters, char letter) {
  return letters.find(letter) != std::string::npos;
}

class EinsumDenseImpl : public BuiltinLayer {
 public:
  explicit EinsumDenseImpl(std::string equation = {}, Shape output_shape = {},
                           layers::EinsumDenseOptions options = {})
      : BuiltinLayer(options),
        text_(std::move(equation)),
        output_shape_(output_shape),
        options_(std::move(options)) {}

  std::string class_name() const override { return "EinsumDense"; }

  void fields(Fields& f) override {
    f.required("equation", text_);
    f.required("output_shape", output_shape_);
    f("activation", options_.activation);
    std::optional<std::string> bias_axes;
    if (!options_.bias_axes.empty()) bias_axes = options_.bias_axes;
    f("bias_axes", bias_axes);
    options_.bias_axes = bias_axes.value_or("");
    f("kernel_initializer", options_.kernel_initializer);
    f("bias_initializer", options_.bias_initializer);
    f("kernel_regularizer", options_.kernel_regularizer);
    f("bias_regularizer", options_.bias_regularizer);
    f("kernel_constraint", options_.kernel_constraint);
    f("bias_constraint", options_.bias_constraint);
    f.fixed("quantization_config", {});
    f.fixed("lora_rank", {});
  }

  void configure() override {
    equation_ = Equation(text_);
    const Index wanted = std::ssize(equation_.output) - (equation_.elides_front ? 0 : 1);
    require(output_shape_.rank() == wanted, R"(the equation "{}" needs {} output sizes, got {})",
            text_, wanted, output_shape_);
    for (const char letter : options_.bias_axes)
      require(has(equation_.output, letter), "the output has no axis '{}' for a bias", letter);
  }

  void build(const std::vector<Shape>& shapes) override {
    const Dims x(only_shape(shapes));
    const int elided = x.rank() - static_cast<int>(equation_.input.size());
    require(elided == 0 || (elided > 0 && (equation_.elides_front || equation_.elides_back)),
            R"(the equation "{}" does not suit an input of shape {})", text_, x);
    std::map<char, Index> sizes;
    for (int axis = equation_.elides_front ? elided : 0; const char letter : equation_.input)
      sizes[letter] = x[axis++];
    const Dims given(output_shape_);
    for (int i = 0; i < given.rank(); ++i) {
      const char letter = equation_.output[i + (equation_.elides_front ? 0 : 1)];
      Index& size = sizes.try_emplace(letter, unknown_size).first->second;
      require(compatible(size, given[i]), "axis '{}' is {} in the input, but {} in output_shape",
              letter, size, given[i]);
      if (given[i] >= 0) size = given[i];
    }
    const auto size_of = [&](char letter) {
      require(sizes.contains(letter) && sizes[letter] > 0, "axis '{}' needs a fixed size", letter);
      return sizes[letter];
    };
    add_kernel(size_of);
    if (options_.bias_axes.empty()) return;
    Shape shape;
    for (const char letter : equation_.output) {
      const bool is_biased = has(options_.bias_axes, letter);
      if (is_biased || shape.rank() > 0) shape.push_back(is_biased ? size_of(letter) : 1);
    }
    for (int i = 0; i < elided && equation_.elides_back; ++i) shape.push_back(1);
    bias_ = add_weight({.shape = shape,
                        .initializer = options_.bias_initializer,
                        .regularizer = options_.bias_regularizer,
                        .constraint = options_.bias_constraint,
                        .name = "bias"});
  }

  Tensor forward(const Tensor& x) override {
    const Tensor y = ops::einsum(text_, {cast_to(x, float32), kernel_});
    return options_.activation(bias_.defined() ? y + bias_ : y);
  }

 private:
  void add_kernel(const std::function<Index(char)>& size_of) {
    Shape shape, inputs_first;
    for (const char letter : equation_.kernel) shape.push_back(size_of(letter));
    std::string order = equation_.kernel;
    const auto outputs =
        std::ranges::stable_partition(order, [&](char c) { return !has(equation_.output, c); });
    for (const char letter : order) inputs_first.push_back(size_of(letter));
    const auto input_axes = static_cast<int>(order.size() - outputs.size());
    kernel_ = state().add_weight({.shape = shape,
                                  .regularizer = options_.kernel_regularizer,
                                  .constraint = options_.kernel_constraint,
                                  .name = "kernel"},
                                 [&] {
                                   return draw_with_fans(options_.kernel_initializer, shape,
                                                         inputs_first, input_axes);
                                 });
  }

  std::string text_;
  Shape output_shape_;
  layers::EinsumDenseOptions options_;
  Equation equation_;
  Variable kernel_, bias_;
};

}  // namespace

LayerList einsum_dense_layers() { return {blank<EinsumDenseImpl>}; }

}  // namespace detail

layers::EinsumDense::EinsumDense(std::string equation, Shape output_shape,
                                 EinsumDenseOptions options)
    : Layer(detail::configured<detail::EinsumDenseImpl>(std::move(equation), output_shape,
                                                        std::move(options))) {}

}  // namespace switchyard
