#include <switchyard/layers/embedding.hpp>

#include "base/families.hpp"
#include "ops/internal.hpp"
#include "weights/sparse_table.hpp"

namespace switchyard {
namespace detail {
namespace {

class EmbeddingImpl : public BuiltinLayer {
 public:
  explicit EmbeddingImpl(Index input_dim = 0, Index output_dim = 0,
                         layers::EmbeddingOptions options = {})
      : BuiltinLayer(options),
        input_dim_(input_dim),
        output_dim_(output_dim),
        options_(std::move(options)) {}

  std::string class_name() const override { return "Embedding"; }

  void fields(Fields& f) override {
    f.required("input_dim", input_dim_);
    f.required("output_dim", output_dim_);
    f("embeddings_initializer", options_.embeddings_initializer);
    f("embeddings_regularizer", options_.embeddings_regularizer);
    f("embeddings_constraint", options_.embeddings_constraint);
    f("mask_zero", options_.mask_zero);
    f.fixed("quantization_config", {});
    f.fixed("lora_rank", {});
  }

  void configure() override {
    require(input_dim_ > 0 && output_dim_ > 0,
            "input_dim and output_dim must be positive, got {} and {}", input_dim_, output_dim_);
  }

  void build(const std::vector<Shape>& /*shapes*/) override {
    table_ = add_weight({.shape = {input_dim_, output_dim_},
                         .initializer = options_.embeddings_initializer,
                         .regularizer = options_.embeddings_regularizer,
                         .constraint = options_.embeddings_constraint,
                         .name = "embeddings"});
    // Keras has no such setting, so a file keeps it with the weight and not among the fields.
    if (options_.sparse) make_sparse(table_);
  }

  Tensor forward(const Tensor& ids) override {
    const Tensor vectors = look_up(table_, ids.dtype() == int64 ? ids : cast_to(ids, int32));
    return options_.mask_zero ? with_mask(vectors, ids != 0) : vectors;
  }

 private:
  Index input_dim_, output_dim_;
  layers::EmbeddingOptions options_;
  Variable table_;
};

}  // namespace

LayerList embedding_layers() { return {blank<EmbeddingImpl>}; }

}  // namespace detail

layers::Embedding::Embedding(std::int64_t input_dim, std::int64_t output_dim,
                             EmbeddingOptions options)
    : Layer(detail::configured<detail::EmbeddingImpl>(input_dim, output_dim, std::move(options))) {}

}  // namespace switchyard
