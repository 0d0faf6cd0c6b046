#include "graph/budget.hpp"

#include <utility>

#include "core/fail.hpp"

namespace switchyard::detail {
namespace {

thread_local NodeBudget* current_budget = nullptr;

}  // namespace

NodeBudget::NodeBudget(std::int64_t nodes)
    : limit_(nodes), outer_(std::exchange(current_budget, this)) {}

NodeBudget::~NodeBudget() { current_budget = outer_; }

void NodeBudget::spend() {
  if (current_budget == nullptr) return;
  require(++current_budget->spent_ <= current_budget->limit_,
          "the model has more ops than the limit max_ops = {}", current_budget->limit_);
}

}  // namespace switchyard::detail
