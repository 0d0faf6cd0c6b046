// The Exchange of several processes.
#include "distributed/messages.hpp"
#include "ops/effects.hpp"
#include "scores/loss.hpp"
#include "training/exchange.hpp"
#include "training/row_exchange.hpp"
#include "training/trainer.hpp"

namespace switchyard::detail {
namespace {

class ClusterExchange : public Exchange {
 public:
  explicit ClusterExchange(Cluster& cluster) : cluster_(cluster) {}

  Cluster* cluster() const override { return &cluster_; }
  int rank() const override { return cluster_.rank(); }
  int size() const override { return cluster_.size(); }
  void share_state(const Model& model) override;
  Cluster::Roll call_roll(const Cluster::Roll& own) override { return cluster_.call_roll(own); }
  void merge(Outcome& outcome, Index own_rows, bool training) override;
  void average_statistics() override;
  Logs logs_of_all(const Totals& own) override;
  RouteCounts routes_of_all(const RouteCounts& own) override { return sum_of_all(cluster_, own); }
  void abandon(const std::string& error) override { cluster_.abort(error); }

 private:
  // For each weight, summed over the processes.
  struct Use {
    float gradients = 0;  // Whole ones.
    float row_lists = 0;
    float penalties = 0;
    float statistic_rows = 0;
  };
  // A weight's part of a message. Null `values` count as zeros.
  struct Part {
    std::size_t weight;
    const void* values;
    double factor = 1;
    const void* sum = nullptr;
    std::span<const Index> ids{};  // Not empty if the values are just these rows.
  };

  void share_optimizer(OptimizerState& optimizer);
  void answer_for_no_rows();
  void agree_on_uses(const Outcome& outcome, Index own_rows);
  void agree_on_loss_and_fault(Outcome& outcome);
  template <class T>
  void write_part(const Part& part, std::span<T> message) const;
  void sum_parts();
  std::size_t number_of(const Weight& weight) const { return numbers_.at(&weight); }

  Cluster& cluster_;
  ModelImpl* model_ = nullptr;
  std::vector<Variable> weights_;
  std::unordered_map<const Weight*, std::size_t> numbers_;
  std::vector<Use> own_uses_, uses_;
  std::vector<WeightGradient> own_gradients_;
  std::vector<WeightGradient*> tables_;  // Those that no process read whole.
  RowExchange row_exchange_;
  std::vector<Part> parts_;
  std::array<std::vector<double>, 2> messages_;  // For float32 and for float64.
};

void ClusterExchange::share_state(const Model& model) {
  model_ = &impl_of(model);
  weights_ = model.weights();
  cluster_.call_roll({});
  for (const Variable& weight : weights_) numbers_.emplace(&weight_of(weight), numbers_.size());
  const std::array own{std::ssize(weights_), model.count_params()};
  auto first = own;
  broadcast(cluster_, first);
  require(own == first,
          "this process's model has {} weights of {} values, but rank 0's has {} of {}", own[0],
          own[1], first[0], first[1]);
  for (const Variable& weight : weights_) {
    bool is_sparse = weight_of(weight).is_sparse;
    broadcast(cluster_, is_sparse);
    require(is_sparse == weight_of(weight).is_sparse,
            "\"{}\" must be a sparse table in every process, or in none", weight.name());
  }
  broadcast(cluster_, model_->training.draws.seed);
  broadcast(cluster_, model_->training.draws.steps);
  broadcast(cluster_, model_->training.bookmark);
  for (const Variable& weight : weights_) broadcast(cluster_, weight_of(weight).value);
  share_optimizer(trainer_of(*model_).optimizer());
}

void ClusterExchange::share_optimizer(OptimizerState& optimizer) {
  broadcast(cluster_, optimizer.calls);
  double rate = optimizer.settings.learning_rate(0);
  broadcast(cluster_, rate);
  if (!optimizer.settings.learning_rate.is_schedule()) optimizer.settings.learning_rate = rate;
  for (const Variable& weight : weights_) {
    WeightSlots& entry = optimizer.slots_for(weight);
    bool is_allocated = entry.is_allocated;
    broadcast(cluster_, is_allocated);
    if (!is_allocated) {
      entry.reset();
      continue;
    }
    optimizer.allocate_slots(entry);
    broadcast(cluster_, entry.steps);
    broadcast(cluster_, entry.has_accumulated);
    for (Array& slot : entry.slots) broadcast(cluster_, slot);
    broadcast(cluster_, entry.average);
    broadcast(cluster_, entry.accumulated);
    if (entry.rows) {
      broadcast(cluster_, entry.rows->steps);
      broadcast(cluster_, entry.rows->has_accumulated);
    }
    optimizer.note_restored(entry);
  }
}

void ClusterExchange::merge(Outcome& outcome, Index own_rows, bool training) {
  if (own_rows == 0) answer_for_no_rows();
  agree_on_uses(outcome, own_rows);
  agree_on_loss_and_fault(outcome);

  own_gradients_.assign(weights_.size(), {});
  for (const WeightGradient& gradient : outcome.gradients)
    own_gradients_[number_of(*gradient.slots->weight)] = gradient;
  parts_.clear();
  for (std::size_t i = 0; i < weights_.size(); ++i) {
    if (uses_[i].gradients > 0)
      parts_.push_back(
          {.weight = i, .values = own_gradients_[i].values, .ids = own_gradients_[i].ids});
  }
  if (training) sum_parts();

  OptimizerState& optimizer = OptimizerState::of(trainer_of(*model_).options.optimizer);
  outcome.gradients.clear();
  outcome.gradients.reserve(weights_.size());  // So that `tables_` may point into it.
  outcome.penalized.clear();
  tables_.clear();
  auto part = parts_.begin();
  for (std::size_t i = 0; i < weights_.size(); ++i) {
    if (uses_[i].gradients + uses_[i].row_lists + uses_[i].penalties == 0) continue;
    if (uses_[i].penalties > 0) outcome.penalized.push_back(outcome.gradients.size());
    WeightGradient& gradient = outcome.gradients.emplace_back();
    if (uses_[i].gradients > 0) {
      gradient.values = (part++)->sum;
    } else if (uses_[i].row_lists > 0) {
      gradient = own_gradients_[i];
      tables_.push_back(&gradient);
    }
    gradient.slots = &optimizer.slots_for(weights_[i]);
  }
  row_exchange_.sum(cluster_, tables_);
}

// The others' plans wait for a divisor in each loss that has one.
void ClusterExchange::answer_for_no_rows() {
  for (const Objective::Head& head : trainer_of(*model_).objective(*model_).heads) {
    const LossSpec* loss = LossSpec::of(head.loss);
    if (loss != nullptr && loss->reduction != LossSpec::Reduction::sum) cluster_.sum(0);
  }
}

void ClusterExchange::agree_on_uses(const Outcome& outcome, Index own_rows) {
  own_uses_.assign(weights_.size(), {});
  const auto use_of = [&](const Weight& weight) -> Use& { return own_uses_[number_of(weight)]; };
  for (const WeightGradient& gradient : outcome.gradients) {
    Use& use = use_of(*gradient.slots->weight);
    if (gradient.values != nullptr) (gradient.ids.empty() ? use.gradients : use.row_lists) = 1;
  }
  for (const std::size_t position : outcome.penalized)
    use_of(*outcome.gradients[position].slots->weight).penalties = 1;
  for (const Effects::Update& update : outcome.effects.updates) {
    if (!is_state_update(*update.node))
      use_of(weight_of(update.node->inputs[1])).statistic_rows = static_cast<float>(own_rows);
  }
  uses_ = own_uses_;
  cluster_.sum(uses_.data(), float32,
               std::ssize(uses_) * static_cast<Index>(sizeof(Use) / sizeof(float)));
}

void ClusterExchange::agree_on_loss_and_fault(Outcome& outcome) {
  const Index has_fault = outcome.fault.empty() ? 0 : 1;
  std::array sums{outcome.loss, static_cast<double>(has_fault)};
  cluster_.sum(sums.data(), float64, std::ssize(sums));
  outcome.loss = sums[0];
  if (sums[1] > 0) broadcast(cluster_, outcome.fault, largest_of_all(cluster_, has_fault).first);
}

template <class T>
void ClusterExchange::write_part(const Part& part, std::span<T> message) const {
  const auto* values = static_cast<const T*>(part.values);
  if (values == nullptr || !part.ids.empty()) {
    std::ranges::fill(message, T{0});
    for (const Index id : part.ids) {
      const Index width = dims_of(weights_[part.weight])[1];
      std::copy_n(std::exchange(values, values + width), width, message.data() + id * width);
    }
    return;
  }
  const auto factor = static_cast<T>(part.factor);
  for (std::size_t i = 0; i < message.size(); ++i) message[i] = values[i] * factor;
}

void ClusterExchange::sum_parts() {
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
        const Index count = size_of_part(part);
        if (count == 0) continue;
        write_part(part, std::span(next, count));
        part.sum = std::exchange(next, next + count);
      }
    });
    cluster_.sum(message.data(), dtype, total);
  }
}

// Moving statistics become the average, by rows, of the processes that moved them.
void ClusterExchange::average_statistics() {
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

Logs ClusterExchange::logs_of_all(const Totals& own) {
  // A process that has had no batch yet does not know the figures, so the first that has speaks.
  Totals totals = own;
  const auto [speaker, sums] = largest_of_all(cluster_, std::ssize(totals.sums()));
  totals.sums().resize(sums);
  cluster_.sum(totals.sums().data(), float64, sums);
  Logs logs = totals.logs();
  broadcast(cluster_, logs, speaker);
  return logs;
}

}  // namespace

std::unique_ptr<Exchange> make_exchange(Cluster* cluster) {
  if (cluster == nullptr) return std::make_unique<Exchange>();
  return std::make_unique<ClusterExchange>(*cluster);
}

}  // namespace switchyard::detail
