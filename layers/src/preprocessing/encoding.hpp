#pragma once
// What the layers that give ids have in common.

#include "base/builtin.hpp"

namespace switchyard::detail {

// It has no weights. What it adapts to is kept in its settings, and read from tables.
class EncodingLayer : public BuiltinLayer {
 public:
  EncodingLayer(std::string name, std::string output_mode)
      : BuiltinLayer(LayerOptions{.name = std::move(name)}), mode_(std::move(output_mode)) {}

  bool is_configured_as_real() const override { return false; }
  void fields(Fields& f) override;

 protected:
  // Also gives the mode today's spelling.
  void check_mode(const std::vector<std::string>& choices);
  const std::string& mode() const { return mode_; }
  // Counts against the limits of a file that is being loaded.
  void claim_room(Index elements) const;
  Variable add_table(Index size, DType dtype);
  // In the layer's mode. Ids outside [0, count) give zeros.
  Tensor encoded(const Tensor& ids, Index count) const;

 private:
  std::string mode_;
};

}  // namespace switchyard::detail
