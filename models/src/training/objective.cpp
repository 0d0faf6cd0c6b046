#include "training/objective.hpp"

#include "core/access.hpp"
#include "scores/loss.hpp"

namespace switchyard::detail {
namespace {

// Calls assign(output, value): by name, by position, or one value for all.
template <class T, class Assign>
void distribute(const ForOutputs<T>& given, const std::vector<std::string>& names, const char* kind,
                const Assign& assign) {
  const auto& entries = parts_of(given);
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const auto& [output, values] = parts_of(entries[i]);
    require(output.empty() == parts_of(entries[0]).output.empty(),
            "name the output of every {}, or of none", kind);
    require(values.size() == 1, "output \"{}\" takes one {}, got {}", output, kind, values.size());
    if (!output.empty()) {
      assign(position_among("output", output, names), values[0]);
    } else if (entries.size() == 1) {
      for (std::size_t k = 0; k < names.size(); ++k) assign(k, values[0]);
    } else {
      require(entries.size() == names.size(), "the model has {} outputs, but {} has {} entries",
              names.size(), kind, entries.size());
      assign(i, values[0]);
    }
  }
}

}  // namespace

bool Objective::Head::takes_targets() const {
  return LossSpec::of(loss) != nullptr || !measures.empty();
}

Objective::Objective(const CompileOptions& options, const std::vector<std::string>& output_names) {
  for (const std::string& name : output_names) heads.push_back({name, {}});
  distribute(options.loss, output_names, "loss",
             [&](std::size_t i, const Loss& loss) { heads[i].loss = loss; });
  distribute(options.loss_weights, output_names, "loss_weights",
             [&](std::size_t i, double weight) { heads[i].weight = weight; });
  for (const bool is_weighted : {false, true}) {
    const auto& entries = parts_of(is_weighted ? options.weighted_metrics : options.metrics);
    const bool is_by_position =
        entries.size() == heads.size() && std::ranges::all_of(entries, [](const auto& entry) {
          return parts_of(entry).output.empty();
        });
    for (std::size_t i = 0; i < entries.size(); ++i) {
      const auto& [output, metrics] = parts_of(entries[i]);
      const bool is_for_all = output.empty() && !is_by_position;
      const std::size_t place = output.empty() ? i : position_among("output", output, output_names);
      for (std::size_t k = 0; k < heads.size(); ++k) {
        const bool is_scored =
            LossSpec::of(heads[k].loss) != nullptr || parts_of(options.loss).empty();
        if (is_for_all ? !is_scored : k != place) continue;
        for (const Metric& metric : metrics) heads[k].measures.push_back({metric, is_weighted});
      }
    }
  }
  for (std::size_t i = 0; i < heads.size(); ++i) {
    if (!heads[i].takes_targets()) continue;
    target_names.push_back(heads[i].name);
    target_outputs.push_back(i);
  }
}

}  // namespace switchyard::detail
