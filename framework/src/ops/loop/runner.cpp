// How a loop and its gradient run. Going up through the turns, rows leave and the rest are packed
// together; going down, they join again.
#include <limits>

#include "core/random.hpp"
#include "kernels/gradient_sum.hpp"
#include "ops/linked_values.hpp"
#include "ops/loop/loop.hpp"
#include "ops/loop/packing.hpp"
#include "ops/loop/product_sum.hpp"

namespace switchyard::detail {
namespace {

using Turns = Link::Turns;

void refer(Value& value, const Value& source) {
  source.present ? alias_value(value, source) : mark_absent(value);
}

void hand_over(Value& value, Value& source) {
  refer(value, source);
  release_value(source);
  source.present = false;
}

class LoopRunner : public BodyRunner {
 public:
  explicit LoopRunner(const Node& node)
      : node_(node),
        spec_(loop_spec(node)),
        body_(node.bodies[0]),
        held_(body_.sources.size()),
        products_(std::ranges::count(body_.targets, Turns::factor, &Link::turns) / 2) {
    for (std::size_t i = 0; i < held_.size(); ++i) held_[i].dtype = body_.parameters[i].dtype();
    for (int output = 0; output < std::ssize(node.types); ++output) {
      if (node.types[output].form == Form::tape)
        tapes_.push_back({output, entry_count(body_, output)});
    }
  }

  void run(std::span<Value* const> inputs, std::span<Value> outputs, const Frame& frame,
           BodyHost& host) override {
    for (Value& output : outputs) mark_absent(output);
    last_run_ = {};
    if (!inputs[0]->present) return;
    inputs_ = inputs;
    outputs_ = outputs;
    outer_ = &frame;
    host_ = &host;
    begin();
    spec_.descends ? descend() : ascend();
    finish();
  }

  BodyRun last_run() const override { return last_run_; }
  void start_counting() override {
    constexpr std::size_t usual_ways = 256;
    is_counting_ = decides_;
    counts_.clear();
    counts_.reserve(usual_ways);
  }
  std::span<const WayCount> counts() const override { return counts_; }

 private:
  struct TapeLayout {
    int output, entries;
  };

  Arena& arena() const { return *outer_->arena; }
  const Value& input_for(std::size_t parameter) const {
    return *inputs_[body_.sources[parameter].place];
  }
  Value& output_for(std::size_t result) const { return outputs_[body_.targets[result].place]; }

  void begin() {
    if (decides_) {
      total_ = inputs_[0]->size;
      length_ =
          std::max<Index>(0, std::llround(element_at(inputs_[1]->data, inputs_[1]->dtype, 0)));
      check_inputs();
    } else {
      total_ = LoopTape::in(*inputs_[0]).rows;
      length_ = LoopTape::in(*inputs_[0]).length;
    }
    // A run that threw may have left these pointing into an arena that has since been reset.
    for (Value& value : held_) mark_absent(value);
    std::ranges::fill(products_, ProductSum());
    for (const TapeLayout& tape : tapes_)
      LoopTape::make(outputs_[tape.output], total_, length_, arena());
    static constexpr int only_body = 0;
    last_run_ = {{&only_body, 1}, 0, true};
  }

  void check_inputs() const {
    require(total_ <= std::numeric_limits<std::int32_t>::max(), "\"{}\": too many rows", name_);
    for (const Link& source : body_.sources) {
      const Dims& shape = inputs_[source.place]->shape;
      require(!source.by_rows || (shape.rank() > 0 && shape[0] == total_),
              "\"{}\": the predicate has {} rows, but a tensor that the loop uses has shape {}",
              name_, total_, shape);
      require(source.turns != Turns::sliced || shape[axis_] == length_,
              "\"{}\": a sequence of shape {} does not have {} steps on axis {}", name_, shape,
              length_, axis_);
    }
  }

  void ascend() {
    rows_ = {total_};
    for (std::size_t i = 0; i < carried_; ++i) refer(held_[i], input_for(i));
    for (Index turn = 0;; ++turn) {
      const TurnRows next = next_rows(turn);
      if (next.count < rows_.count)
        count(turn, spec_.per_row ? rows_.count - next.count : outer_->rows);
      for (std::size_t i = 0; i < carried_; ++i) let_leave(i, next);
      go_on_with(next);
      if (next.count == 0) return;
      take_turn(turn);
    }
  }

  void descend() {
    rows_ = {};
    for (std::size_t i = 0; i < carried_; ++i) {
      if (!body_.sources[i].by_rows) refer(held_[i], input_for(i));
    }
    for (Index turn = LoopTape::in(*inputs_[0]).turns - 1; turn >= -1; --turn) {
      const TurnRows next = turn >= 0 ? next_rows(turn) : TurnRows{total_};
      for (std::size_t i = 0; i < carried_; ++i) {
        if (body_.sources[i].by_rows && (next.count > rows_.count || total_ == 0))
          let_rows_join(rows_, next, held_[i], input_for(i), arena());
      }
      go_on_with(next);
      if (turn >= 0) take_turn(turn);
    }
    for (std::size_t i = 0; i < carried_; ++i) hand_over(output_for(i), held_[i]);
  }

  TurnRows next_rows(Index turn) const {
    if (decides_)
      return turn < length_ ? rows_that_go_on(rows_, held_[0].as<bool>(), arena()) : TurnRows{};
    const TapedTurn* top = LoopTape::in(*inputs_[0]).top;
    if (top == nullptr) return {};
    Arena::retain(top->rows.block);
    return top->rows;
  }

  void let_leave(std::size_t variable, const TurnRows& next) {
    Value& packed = held_[variable];
    Value& output = output_for(variable);
    const bool by_rows = body_.sources[variable].by_rows;
    if (next.count == 0 && (!by_rows || rows_.count == total_)) return hand_over(output, packed);
    if (!by_rows || !packed.present || next.count == rows_.count) return;
    if (!output.present) allocate_zeros(output, with_row_count(packed.shape, total_), arena());
    let_rows_leave(rows_, next, packed, output, arena());
  }

  // Takes over the reference of `next`.
  void go_on_with(const TurnRows& next) {
    for (std::size_t i = carried_; i < held_.size() && next.count != rows_.count; ++i) {
      release_value(held_[i]);
      held_[i].present = false;
    }
    Arena::release(std::exchange(rows_, next).block);
  }

  void take_turn(Index turn) {
    Frame frame = *outer_;
    frame.turn = mix(frame.turn, turn);
    if (spec_.per_row) {
      frame.rows = rows_.count;
      frame.positions = rows_.positions();
      frame.outer = outer_;
      frame.has_callers_rows &= !merges_rows_;
      frame.row_share *= static_cast<double>(rows_.count) / static_cast<double>(total_);
    }
    entry_ = spec_.reverses ? length_ - 1 - turn : turn;
    const std::span<Value> parameters = host_->parameters(0);
    for (std::size_t i = 0; i < parameters.size(); ++i) set_parameter(i, parameters[i]);
    for (const Value* input : decides_ ? inputs_.first(0) : inputs_) {
      if (input->form == Form::tape && input->present) LoopTape::in(*input).pop();
    }
    host_->run(0, frame);

    for (const auto& [output, entries] : tapes_)
      LoopTape::in(outputs_[output]).push(rows_, entries, arena());
    collect();
    host_->release(0);
    if (last_run_.turns++ == 0) last_run_.passes_some_by = rows_.count < total_;
  }

  SlicePlace slice_place(const Link& link) const {
    return {axis_, entry_, link.by_rows ? &rows_ : nullptr};
  }

  void set_parameter(std::size_t i, Value& parameter) {
    const Link& link = body_.sources[i];
    const Value& source = input_for(i);
    if (link.turns == Turns::carried) return hand_over(parameter, held_[i]);
    if (!source.present) return mark_absent(parameter);
    if (link.entry != Link::whole)
      return take_entry(LoopTape::in(source).top->entries, link.entry, parameter);
    if (link.turns == Turns::sliced)
      return read_slice(slice_place(link), source, parameter, arena());
    if (!link.by_rows || rows_.count == total_) return alias_value(parameter, source);
    if (!held_[i].present) {
      held_[i].set_shape(with_row_count(source.shape, rows_.count));
      allocate_value(held_[i], arena());
      gather_rows(source, rows_.positions(), held_[i]);
    }
    alias_value(parameter, held_[i]);
  }

  void collect() {
    auto product = products_.begin();
    for (std::size_t i = 0; i < body_.targets.size(); ++i) {
      const Link& link = body_.targets[i];
      const Value& part = host_->result(0, i);
      if (link.turns == Turns::factor) {
        const Value& other = host_->result(0, ++i);
        if (part.present && other.present) product->add(part, other, *outer_);
        ++product;
      } else if (part.present) {
        collect(i, link, part);
      }
    }
  }

  void collect(std::size_t i, const Link& link, const Value& part) {
    Value& output = outputs_[link.place];
    if (link.turns == Turns::carried) {
      if (decides_ && part.shape != held_[i].shape) refuse_change(i, part);
      alias_value(held_[i], part);
    } else if (link.entry != Link::whole) {
      save_entry(part, link, LoopTape::in(output).top->entries);
    } else if (link.turns == Turns::sliced) {
      stack(link, part, output);
    } else if (link.by_rows) {
      if (!output.present) allocate_zeros(output, with_row_count(part.shape, total_), arena());
      add_to_rows(rows_, part, output);
    } else {
      if (part.form == Form::rows && !link.stays_listed && !output.present)
        allocate_zeros(output, part.shape, arena());
      add_gradient(output, part, arena());
    }
  }

  [[noreturn]] void refuse_change(std::size_t i, const Value& next) const {
    fail("\"{}\": {} goes into a turn with shape {}, but comes out with shape {}", name_,
         i == 0 ? "the predicate" : fmt::format("variable {}", i - 1), held_[i].shape, next.shape);
  }

  void stack(const Link& link, const Value& part, Value& output) {
    Dims shape = part.shape.with_inserted(axis_, length_);
    if (link.by_rows) shape[0] = total_;
    if (!output.present) allocate_zeros(output, shape, arena());
    require(shape == output.shape && (!link.by_rows || part.shape[0] == rows_.count),
            "\"{}\": an output of shape {} cannot be stacked into shape {}", name_, part.shape,
            output.shape);
    write_slice(slice_place(link), part, output);
  }

  void finish() {
    for (Value& value : held_) release_value(value);
    auto product = products_.begin();
    for (std::size_t i = carried_; i < body_.targets.size(); ++i) {
      Value& output = output_for(i);
      if (body_.targets[i].turns == Turns::factor) {
        Value sum = (product++)->take(*outer_);
        add_gradient(output, sum, arena());
        release_value(sum);
        ++i;
      } else if (decides_ && !output.present) {
        allocate_zeros(output, shape_without_turns(body_.targets[i]), arena());
      }
    }
  }

  Dims shape_without_turns(const Link& stacked) const {
    Dims shape = node_.types[stacked.place].shape;
    for (int axis = 0; axis < shape.rank(); ++axis)
      shape[axis] = counts_rows(shape[axis]) ? outer_->rows : std::max<Index>(shape[axis], 0);
    shape[axis_] = length_;
    if (stacked.by_rows) shape[0] = total_;
    return shape;
  }

  void count(Index turns, Index rows) {
    if (!is_counting_) return;
    auto place = std::ranges::lower_bound(counts_, turns, {}, &WayCount::way);
    if (place == counts_.end() || place->way != turns) place = counts_.insert(place, {turns, 0});
    place->rows += rows;
  }

  const Node& node_;
  const LoopSpec& spec_;
  const Body& body_;
  std::string name_ = loop_name(node_);
  bool decides_ = node_.is(loop_op);  // A gradient follows its tape.
  bool merges_rows_ = decides_ && spec_.per_row && is_merged(dims_of(node_.inputs[0])[0]);
  int axis_ = static_cast<int>(spec_.axis);
  std::size_t carried_ = body_.carried_count();
  std::vector<TapeLayout> tapes_;
  bool is_counting_ = false;
  std::vector<WayCount> counts_;
  BodyRun last_run_;

  // Of the run in progress.
  std::span<Value* const> inputs_;
  std::span<Value> outputs_;
  const Frame* outer_ = nullptr;
  BodyHost* host_ = nullptr;
  Index total_ = 0, length_ = 0, entry_ = 0;
  TurnRows rows_;
  std::vector<Value> held_;  // For each parameter: a variable, or a capture cut to `rows_`.
  std::vector<ProductSum> products_;
};

}  // namespace

std::unique_ptr<BodyRunner> make_loop_runner(const Node& node) {
  return std::make_unique<LoopRunner>(node);
}

}  // namespace switchyard::detail
