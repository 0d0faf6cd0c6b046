#include "distributed/exchange.hpp"

#include <bit>
#include <iomanip>
#include <sstream>
#include <switchyard/ops.hpp>

#include "graph/effects.hpp"
#include "training/loss.hpp"

namespace switchyard::detail {
namespace {

const OpDef process_sum_op{.name = "process_sum",
                           .flags = is_unfoldable | is_pinned | is_internal,
                           .infer = same_shape,
                           .kernel =
                               [](Kernel& k) {
                                 *k.out(0).as<double>() =
                                     Cluster::current.load()->sum(*k.in(0).as<double>());
                               },
                           .gradient = no_gradient};

template <class T>
void broadcast_value(Cluster& cluster, T& value, int root = 0) {
  cluster.broadcast(&value, sizeof(value), root);
}

void broadcast_array(Cluster& cluster, Array& array) {
  cluster.broadcast(array.mutable_data(), array.size() * bytes_of(array.dtype()), 0);
}

std::string broadcast_text(Cluster& cluster, std::string text, int root) {
  std::size_t size = text.size();
  broadcast_value(cluster, size, root);
  text.resize(size);
  cluster.broadcast(text.data(), std::ssize(text), root);
  return text;
}

}  // namespace

Tensor sum_over_processes(const Tensor& count) {
  return ops::cast(apply(process_sum_op, {ops::cast(count, float64)}), count.dtype());
}

Exchange::Exchange(Cluster& cluster, const Model& model)
    : cluster_(cluster), model_(impl_of(model)), weights_(model.weights()) {
  cluster_.call_roll({});
  for (const Variable& weight : weights_) numbers_.emplace(&weight_of(weight), numbers_.size());
  const std::array own{std::ssize(weights_), model.count_params()};
  auto first = own;
  broadcast_value(cluster_, first);
  require(own == first,
          "this process's model has {} weights of {} values, but rank 0's has {} of {}", own[0],
          own[1], first[0], first[1]);
  share_state();
}

void Exchange::share_state() const {
  OptimizerState& optimizer = OptimizerState::of(model_.trainer().options.optimizer);
  broadcast_value(cluster_, model_.seed);
  broadcast_value(cluster_, model_.steps);
  broadcast_value(cluster_, model_.bookmark);
  broadcast_value(cluster_, optimizer.calls);
  double rate = optimizer.settings.learning_rate(0);
  broadcast_value(cluster_, rate);
  if (!optimizer.settings.learning_rate.is_schedule()) optimizer.settings.learning_rate = rate;
  for (const Variable& weight : weights_) {
    broadcast_array(cluster_, weight_of(weight).value);
    WeightSlots& entry = optimizer.slots_for(weight);
    bool is_allocated = entry.is_allocated;
    broadcast_value(cluster_, is_allocated);
    if (!is_allocated) {
      entry = {entry.variable, entry.weight};
      continue;
    }
    optimizer.allocate_slots(entry);
    broadcast_value(cluster_, entry.steps);
    broadcast_value(cluster_, entry.has_accumulated);
    for (Array& slot : entry.slots) broadcast_array(cluster_, slot);
    broadcast_array(cluster_, entry.average);
    broadcast_array(cluster_, entry.accumulated);
  }
}

double Exchange::run(BatchStep* step, RunOptions options, Index total_rows, bool training) {
  if (step != nullptr) {
    options.seed = model_.seed + cluster_.rank();
    options.step = model_.steps;
    options.row_share = static_cast<double>(options.rows) / static_cast<double>(total_rows);
    step->run_graph(options);
  } else {
    // The others wait for a divisor in each loss that has one.
    for (const Objective::Head& head : model_.trainer().objective(model_.graph()).heads) {
      const LossSpec* loss = LossSpec::of(head.loss);
      if (loss != nullptr && loss->reduction != LossSpec::Reduction::sum) cluster_.sum(0);
    }
  }
  agree_on_uses(step, options.rows);
  if (step != nullptr)
    step->finish(options.rows, total_rows,
                 [&](const Weight& weight) { return 1.0 / uses_[number_of(weight)].penalties; });
  const double loss = cluster_.sum(step != nullptr ? step->loss() : 0);
  if (!training) return loss;

  std::vector<const void*> own(weights_.size());
  for (const auto& [slots, values, factor_rows] :
       step != nullptr ? step->gradients() : std::span<const WeightGradient>())
    own[number_of(*slots->weight)] = values;
  parts_.clear();
  for (std::size_t i = 0; i < weights_.size(); ++i) {
    if (uses_[i].gradients + uses_[i].penalties > 0) parts_.push_back({i, own[i]});
  }
  sum_parts();
  return loss;
}

void Exchange::agree_on_uses(const BatchStep* step, Index rows) {
  own_uses_.assign(weights_.size(), {});
  if (step != nullptr) {
    step->visit_weights([&](const Weight& weight, bool has_gradient, bool has_penalty) {
      own_uses_[number_of(weight)] = {has_gradient ? 1.F : 0.F, has_penalty ? 1.F : 0.F};
    });
    for (const Effects::Update& update : step->effects().updates) {
      if (!is_state_update(*update.node))
        own_uses_[number_of(weight_of(update.node->inputs[1]))].statistic_rows =
            static_cast<float>(rows);
    }
  }
  uses_ = own_uses_;
  cluster_.sum(uses_.data(), float32,
               std::ssize(uses_) * static_cast<Index>(sizeof(Use) / sizeof(float)));
}

void Exchange::sum_parts() {
  for (const DType dtype : {float32, float64}) {
    const auto size_of_part = [&](const Part& part) {
      return weights_[part.weight].dtype() == dtype ? dims_of(weights_[part.weight]).size() : 0;
    };
    Index total = 0;
    for (const Part& part : parts_) total += size_of_part(part);
    if (total == 0) continue;
    std::vector<double>& message = messages_[dtype == float32 ? 0 : 1];
    message.resize(
        std::max<std::size_t>(message.size(), ceil_div(total * bytes_of(dtype), sizeof(double))));
    visit_real(dtype, [&]<class T>(T) {
      T* next = reinterpret_cast<T*>(message.data());
      for (Part& part : parts_) {
        const Index size = size_of_part(part);
        if (size == 0) continue;
        const auto* values = static_cast<const T*>(part.values);
        const auto factor = static_cast<T>(part.factor);
        for (Index i = 0; i < size; ++i) next[i] = values != nullptr ? values[i] * factor : 0;
        part.sum = std::exchange(next, next + size);
      }
    });
    cluster_.sum(message.data(), dtype, total);
  }
}

void Exchange::commit(BatchStep* step, bool training) {
  if (step != nullptr) apply_updates(step->effects(), training);
  if (!training) return;
  OptimizerState& optimizer = OptimizerState::of(model_.trainer().options.optimizer);
  gradients_.clear();
  for (const Part& part : parts_)
    gradients_.push_back({&optimizer.slots_for(weights_[part.weight]), part.sum});
  optimizer.apply(gradients_, step != nullptr ? step->executor().threads() : Threads::serial(),
                  engine_options().tuned);
  ++model_.steps;

  // Moving statistics become the average, by rows, of the processes that moved them.
  parts_.clear();
  for (std::size_t i = 0; i < weights_.size(); ++i) {
    const float rows = own_uses_[i].statistic_rows;
    if (uses_[i].statistic_rows > 0)
      parts_.push_back({i, rows > 0 ? weight_of(weights_[i]).value.data() : nullptr,
                        rows / uses_[i].statistic_rows});
  }
  sum_parts();
  for (const Part& part : parts_) {
    const Variable& weight = weights_[part.weight];
    weight.assign(Array::borrow(part.sum, weight.shape(), weight.dtype()));
  }
}

Logs Exchange::logs_of_all(Totals totals) const {
  // A process that has had no batch yet does not know the figures, so the first that has speaks.
  std::vector<double> sizes(cluster_.size());
  sizes[cluster_.rank()] = static_cast<double>(totals.sums().size());
  cluster_.sum(sizes.data(), float64, std::ssize(sizes));
  const auto speaker = std::ranges::max_element(sizes);
  totals.sums().resize(static_cast<std::size_t>(*speaker));
  cluster_.sum(totals.sums().data(), float64, std::ssize(totals.sums()));

  std::ostringstream out;
  for (const auto& [name, value] : totals.logs())
    out << std::quoted(name) << std::bit_cast<std::uint64_t>(value);
  std::istringstream in(
      broadcast_text(cluster_, out.str(), static_cast<int>(speaker - sizes.begin())));
  Logs logs;
  std::string name;
  for (std::uint64_t bits = 0; in >> std::quoted(name) >> bits;)
    logs[name] = std::bit_cast<double>(bits);
  return logs;
}

RouteCounts Exchange::routes_of_all(const RouteCounts& own) const {
  std::ostringstream out;
  for (const auto& [name, branches] : own) {
    for (std::size_t k = 0; k < branches.size(); ++k)
      out << std::quoted(name) << k << std::quoted(branches[k].branch) << branches[k].rows;
  }
  RouteCounts all;
  for (int rank = 0; rank < cluster_.size(); ++rank) {
    std::istringstream in(broadcast_text(cluster_, out.str(), rank));
    std::string name;
    BranchRows entry;
    for (std::size_t k = 0;
         in >> std::quoted(name) >> k >> std::quoted(entry.branch) >> entry.rows;) {
      if (k == all[name].size()) all[name].push_back({entry.branch, 0});
      all[name][k].rows += entry.rows;
    }
  }
  return all;
}

}  // namespace switchyard::detail
