// How a switch and its gradient run. The work on values follows the rows and the branches that were
// taken, never the branches that exist.
#include <limits>

#include "kernels/gradient_sum.hpp"
#include "ops/linked_values.hpp"
#include "ops/switch/rules.hpp"
#include "ops/switch/tape.hpp"

namespace switchyard::detail {
namespace {

// Turns an index into routes.
class Router {
 public:
  explicit Router(const Node& node)
      : node_(node), spec_(switch_spec(node)), counts_(spec_.branch_count()) {
    for (int k = 0; k < std::ssize(spec_.keys); ++k) keys_are_positions_ &= spec_.keys[k] == k;
    for (int k = 0; k < std::ssize(spec_.keys) && !keys_are_positions_; ++k)
      branch_of_key_[spec_.keys[k]] = k;
  }

  // `taken` has room for every branch, and holds those of the last run.
  const Routes& route(const Value& index, std::vector<int>& taken, const Frame& frame,
                      BodyHost& host) {
    for (const int branch : taken) counts_[branch] = 0;
    taken.clear();
    require(index.size <= std::numeric_limits<std::int32_t>::max(), "\"{}\": too many rows", name_);
    const int* keys = index.as<int>();
    for (Index row = 0; row < index.size; ++row) {
      const int branch = branch_for(keys[row]);
      if (branch < 0) refuse(keys[row], row, frame, host);
      if (counts_[branch]++ == 0) taken.push_back(branch);
    }
    if (index.size == 0 && spec_.runs_without_rows) taken.push_back(0);
    std::ranges::sort(taken);

    // A counting sort, which keeps the caller's order within each branch.
    Routes& routes = Routes::make(*frame.arena, taken.size(), spec_.per_row ? index.size : 0);
    std::int32_t begin = 0;
    for (std::size_t i = 0; i < taken.size(); ++i) {
      const std::int32_t count = std::exchange(counts_[taken[i]], begin);
      routes.taken[i] = {taken[i], begin, count, host.work_per_row(taken[i])};
      begin += count;
    }
    for (std::int32_t row = 0; row < routes.rows(); ++row)
      routes.order[counts_[branch_for(keys[row])]++] = row;
    return routes;
  }

 private:
  int branch_for(int key) const {
    const int keyed = static_cast<int>(spec_.keys.size());
    if (keys_are_positions_) {
      if (key >= 0 && key < keyed) return key;
    } else if (const auto found = branch_of_key_.find(key); found != branch_of_key_.end()) {
      return found->second;
    }
    return spec_.has_default ? keyed : -1;
  }

  void refuse(int key, Index row, const Frame& frame, BodyHost& host) const {
    if (!spec_.per_row) {
      row = -1;
    } else if (frame.has_callers_rows && counts_rows(dims_of(node_.inputs[0])[0])) {
      row = host.callers_row(row, frame);
    }
    in_context(fmt::format("\"{}\"", name_), [&] { spec_.refuse(key, row); });
  }

  const Node& node_;
  const SwitchSpec& spec_;
  std::string name_ = switch_name(node_);
  bool keys_are_positions_ = true;
  std::unordered_map<int, int> branch_of_key_;
  std::vector<std::int32_t> counts_;  // For each branch; zero unless the last run took it.
};

class SwitchRunner : public BodyRunner {
 public:
  explicit SwitchRunner(const Node& node) : node_(node), spec_(switch_spec(node)) {
    taken_.reserve(node.bodies.size());
    if (node.is(switch_op)) {
      router_.emplace(node);
      for (Index k = 0; k < std::ssize(node.bodies); ++k) counts_.push_back({k, 0});
      merges_rows_ = spec_.per_row && is_merged(dims_of(node.inputs[0])[0]);
    }
    for (int output = 0; output < std::ssize(node.types); ++output) {
      if (node.types[output].form == Form::tape) tapes_.push_back({output, entry_counts(output)});
    }
  }

  void run(std::span<Value* const> inputs, std::span<Value> outputs, const Frame& frame,
           BodyHost& host) override {
    clear_outputs(outputs);
    if (!inputs[0]->present) return taken_.clear();
    const Routes& routes = router_ ? choose(*inputs[0], frame, host) : follow(*inputs[0]);
    run_branches(inputs, routes, frame, host);

    for (const auto& [output, counts] : tapes_)
      Tape::make(outputs[output], routes, counts, *frame.arena);
    if (routes.taken.empty() && router_) give_no_rows(outputs, *frame.arena);
    for (std::size_t i = 0; i < routes.taken.size(); ++i) {
      collect(routes, i, outputs, *frame.arena, host);
      host.release(routes.taken[i].branch);
    }
    if (router_) return Arena::release(routes.block);
    for (const Value* input : inputs) {
      if (input->present && input->form == Form::tape) Arena::release(routes.block);
    }
  }

  BodyRun last_run() const override { return {taken_}; }
  void start_counting() override {
    for (WayCount& count : counts_) count.rows = 0;
  }
  std::span<const WayCount> counts() const override { return counts_; }

 private:
  struct TapeLayout {
    int output;
    std::vector<int> entry_counts;  // For each branch.
  };

  std::vector<int> entry_counts(int output) const {
    std::vector<int> counts;
    for (const Body& body : node_.bodies) counts.push_back(entry_count(body, output));
    return counts;
  }

  const Routes& choose(const Value& index, const Frame& frame, BodyHost& host) {
    const Routes& routes = router_->route(index, taken_, frame, host);
    for (const Route& route : routes.taken)
      counts_[route.branch].rows += spec_.per_row ? route.count : frame.rows;
    return routes;
  }

  // A gradient has an output for each weight of each branch, but only the last run's are present.
  void clear_outputs(std::span<Value> outputs) const {
    if (router_) {
      for (Value& output : outputs) mark_absent(output);
      return;
    }
    for (const TapeLayout& tape : tapes_) mark_absent(outputs[tape.output]);
    for (const int branch : taken_) {
      for (const Link& target : node_.bodies[branch].targets) mark_absent(outputs[target.place]);
    }
  }

  const Routes& follow(const Value& tape) {
    const Routes& routes = *Tape::in(tape).routes;
    taken_.clear();
    for (const Route& route : routes.taken) taken_.push_back(route.branch);
    return routes;
  }

  // A branch with most of the work does better with all threads inside its kernels.
  bool is_even(const Routes& routes, int threads) const {
    Index total = 0;
    Index largest = 0;
    for (const Route& route : routes.taken) {
      // Reading a branch's weights costs about as much as a few more rows, and a gradient twice.
      const Index work = route.work_per_row * (route.count + 4) * (router_ ? 1 : 2);
      total += work;
      largest = std::max(largest, work);
    }
    return total >= Threads::least_shared_work && largest * threads <= total + total / 4;
  }

  void run_branches(std::span<Value* const> inputs, const Routes& routes, const Frame& frame,
                    BodyHost& host) const {
    const auto run_one = [&](Index i, const Frame& own) {
      run_branch(inputs, routes, i, own, host);
    };
    const Index count = std::ssize(routes.taken);
    if (count > 1 && host.has_lanes(frame) && is_even(routes, frame.threads->count()))
      return host.run_side_by_side(count, frame, std::cref(run_one));
    for (Index i = 0; i < count; ++i) run_one(i, frame);
  }

  void run_branch(std::span<Value* const> inputs, const Routes& routes, Index position,
                  const Frame& outer, BodyHost& host) const {
    const Route& route = routes.taken[position];
    const Body& body = node_.bodies[route.branch];
    require(body.fault.empty(), "\"{}\": {}", name_, body.fault);
    Frame frame = outer;
    if (spec_.per_row) {
      frame.rows = route.count;
      frame.positions = routes.order.data() + route.begin;
      frame.outer = &outer;
      frame.has_callers_rows &= !merges_rows_;
      frame.row_share *= static_cast<double>(frame.rows) / static_cast<double>(routes.rows());
    }
    const std::span<Value> parameters = host.parameters(route.branch);
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const Link& link = body.sources[i];
      const Value& source = *inputs[link.place];
      if (!source.present) {
        mark_absent(parameters[i]);
      } else if (link.entry != Link::whole) {
        take_entry(Tape::in(source).entries[position], link.entry, parameters[i]);
      } else if (link.by_rows) {
        take_rows(source, routes, frame, parameters[i]);
      } else {
        alias_value(parameters[i], source);
      }
    }
    host.run(route.branch, frame);
  }

  void take_rows(const Value& source, const Routes& routes, const Frame& frame,
                 Value& parameter) const {
    require(source.shape.rank() > 0 && source.shape[0] == routes.rows(),
            "\"{}\": the index has {} rows, but a tensor that a branch uses has shape {}", name_,
            routes.rows(), source.shape);
    if (frame.rows == routes.rows()) return alias_value(parameter, source);
    parameter.set_shape(with_row_count(source.shape, frame.rows));
    allocate_value(parameter, *frame.arena);
    gather_rows(source, frame.positions, parameter);
  }

  void give_no_rows(std::span<Value> outputs, Arena& arena) const {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].present) continue;
      Dims shape = node_.types[i].shape;
      for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = std::max<Index>(shape[axis], 0);
      outputs[i].set_shape(shape);
      allocate_value(outputs[i], arena);
    }
  }

  void collect(const Routes& routes, std::size_t position, std::span<Value> outputs, Arena& arena,
               BodyHost& host) const {
    const Route& route = routes.taken[position];
    const std::vector<Link>& targets = node_.bodies[route.branch].targets;
    for (std::size_t i = 0; i < targets.size(); ++i) {
      const Value& part = host.result(route.branch, i);
      const Link& link = targets[i];
      Value& output = outputs[link.place];
      if (!part.present) continue;
      if (link.entry != Link::whole) {
        save_entry(part, link, Tape::in(output).entries[position]);
      } else if (link.by_rows) {
        give_rows(part, routes, route, output, arena);
      } else {
        add_gradient(output, part, arena);
      }
    }
  }

  void give_rows(const Value& part, const Routes& routes, const Route& route, Value& output,
                 Arena& arena) const {
    const Dims wanted = with_row_count(output.present ? output.shape : part.shape, route.count);
    if (part.shape != wanted) {
      fail("\"{}\": branch {} returned shape {}, but {} was needed for its rows", name_,
           spec_.label(route.branch), part.shape, wanted);
    }
    if (routes.taken.size() == 1) return alias_value(output, part);
    if (!output.present) {
      output.set_shape(with_row_count(part.shape, routes.rows()));
      allocate_value(output, arena);
      // Only a gradient can lack the rows of some branches.
      if (!router_) zero_bytes(output.data, output.bytes());
    }
    scatter_rows(part, routes.order.data() + route.begin, output);
  }

  const Node& node_;
  const SwitchSpec& spec_;
  std::string name_ = switch_name(node_);
  std::optional<Router> router_;  // A gradient has none.
  bool merges_rows_ = false;
  std::vector<TapeLayout> tapes_;
  std::vector<int> taken_;
  std::vector<WayCount> counts_;
};

}  // namespace

std::unique_ptr<BodyRunner> make_switch_runner(const Node& node) {
  return std::make_unique<SwitchRunner>(node);
}

}  // namespace switchyard::detail
