#pragma once
// Built-in layers in files, with what they mean there beyond their own settings.

#include "config/fields.hpp"
#include "files/format.hpp"
#include "graph/ordering.hpp"

namespace switchyard::detail {

// Of a layer with a quirk that Keras 3 lacks. Its object lists them as `quirks`.
inline constexpr const char* quirks_module = "switchyard.quirks";

struct QuirkOptions {
  KerasVersion written_by;
  bool keeps_training_settings;  // Those that we lack. Otherwise they are left out with a warning.
};

Layer read_with_quirks(const Config& object, const QuirkOptions& options,
                       const ReadLayer& read_inner);
// Leaves out the quirks that change none of `calls`, so that Keras 3 opens the file.
Config write_with_quirks(const Layer& layer, const Nodes& calls, const WriteLayer& write_inner);

}  // namespace switchyard::detail
