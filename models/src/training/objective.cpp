#include "training/objective.hpp"

#include "training/loss.hpp"

namespace switchyard::detail {
namespace {

std::size_t position_of(const std::string& output, const std::vector<std::string>& names) {
  const auto found = std::ranges::find(names, output);
  if (found == names.end()) fail_unknown("output", output, names);
  return found - names.begin();
}

// Calls assign(output, value): by name, by position, or one value for all.
template <class T, class Assign>
void distribute(const ForOutputs<T>& given, const std::vector<std::string>& names, const char* kind,
                const Assign& assign) {
  const auto& entries = given.entries;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    require(entries[i].output.empty() == entries[0].output.empty(),
            "name the output of every {}, or of none", kind);
    if (!entries[i].output.empty()) {
      assign(position_of(entries[i].output, names), entries[i].value);
    } else if (entries.size() == 1) {
      for (std::size_t output = 0; output < names.size(); ++output)
        assign(output, entries[0].value);
    } else {
      require(entries.size() == names.size(), "the model has {} outputs, but {} has {} entries",
              names.size(), kind, entries.size());
      assign(i, entries[i].value);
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
    for (const auto& [output, metric] :
         (is_weighted ? options.weighted_metrics : options.metrics).entries) {
      if (!output.empty())
        heads[position_of(output, output_names)].measures.push_back({metric, is_weighted});
      for (Head& head : heads) {
        const bool is_scored = LossSpec::of(head.loss) != nullptr || options.loss.entries.empty();
        if (output.empty() && is_scored) head.measures.push_back({metric, is_weighted});
      }
    }
  }
  for (const Head& head : heads) {
    if (head.takes_targets()) target_names.push_back(head.name);
  }
}

void Totals::add(const std::shared_ptr<const std::vector<Figure>>& figures,
                 std::span<const double> sums) {
  if (!figures_) figures_ = figures;
  sums_.resize(sums.size());
  for (std::size_t i = 0; i < sums.size(); ++i) sums_[i] += sums[i];
}

Logs Totals::logs() const {
  Logs logs;
  if (!figures_) return logs;
  for (const Figure& figure : *figures_)
    logs[figure.name] = figure.result(std::span(sums_).subspan(figure.first, figure.count));
  return logs;
}

}  // namespace switchyard::detail
