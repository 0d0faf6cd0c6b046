// Keras's augmentation layers that we cannot train with. A model that has one still predicts.

#include "base/families.hpp"
#include "base/shapes.hpp"
#include "ops/refusal.hpp"

namespace switchyard::detail {
namespace {

constexpr std::array prediction_only_names{"AugMix",
                                           "CutMix",
                                           "MixUp",
                                           "RandAugment",
                                           "RandomColorDegeneration",
                                           "RandomColorJitter",
                                           "RandomElasticTransform",
                                           "RandomErasing",
                                           "RandomGaussianBlur",
                                           "RandomGrayscale",
                                           "RandomHue",
                                           "RandomInvert",
                                           "RandomPerspective",
                                           "RandomPosterization",
                                           "RandomSaturation",
                                           "RandomSharpness",
                                           "RandomShear",
                                           "Solarization"};

class PredictionOnlyImpl : public BuiltinLayer {
 public:
  explicit PredictionOnlyImpl(std::size_t kind) : kind_(kind) {}

  std::string class_name() const override { return prediction_only_names.at(kind_); }
  void fields(Fields& f) override { f.rest(settings_); }

  Tensor forward(const Tensor& input) override {
    const Tensor x = as_real(input);
    const std::string message =
        fmt::format("{} is supported in prediction, but not in training", class_name());
    return ops::cond(
        ops::training(), [&] { return refused(x, message); }, [&] { return x; });
  }

 private:
  std::size_t kind_;
  Config::Dict settings_;
};

}  // namespace

LayerList prediction_only_layers() {
  return []<std::size_t... kinds>(std::index_sequence<kinds...>) {
    return LayerList{blank<PredictionOnlyImpl, kinds>...};
  }
  (std::make_index_sequence<prediction_only_names.size()>());
}

}  // namespace switchyard::detail
