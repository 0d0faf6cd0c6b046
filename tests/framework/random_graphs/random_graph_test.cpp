// Random programs with nested conditionals and loops, against the reference path, the same program
// with its loops unrolled, and without conditionals, and finite differences. SWITCHYARD_GRAPHS sets
// how many, and SWITCHYARD_FIRST_GRAPH the first seed.
#include <cstdlib>
#include <set>
#include <sstream>
#include <switchyard/profile.hpp>

#include "framework/random_graphs/graphs.hpp"
#include "kernels/factored.hpp"
#include "kernels/threads.hpp"
#include "ops/registry.hpp"

namespace switchyard::tests::random_graphs {
namespace {

// So large that a step leaves little but the gradient in a weight.
constexpr double learning_rate = 1024;

// All that a model shows. The lists follow Trial::weights_.
struct Observation {
  Array outputs;
  std::vector<std::optional<Array>> gradients;
  double loss = 0;
  std::vector<Array> stepped;  // With the statistics.
};

// How often the checks had something to check.
using Tally = std::map<std::string, int>;

// One program with one draw of its weights.
class Trial {
 public:
  Trial(const Program& program, unsigned seed, Tally& tally)
      : program_(program), parts_(program.dtype, program.channels, seed), tally_(tally) {
    for_each_expression(program.block, [&](const Expression& e) {
      const unsigned traits = e.generator != nullptr ? e.generator->traits : 0;
      traits_ |= traits;
      random_ops_ += (traits & is_random) != 0 ? 1 : 0;
      differentiates_ |= e.kind >= Expression::Kind::gradient;
      has_loops_ |= e.is_loop();
      if (e.is_loop()) ++tally_[e.per_row ? "looped for each row" : "looped for the batch"];
    });
  }

  // What went wrong, if anything.
  std::string run() {
    try {
      check();
    } catch (const Error& error) {
      faults_ << stage_ << ": " << error.what() << '\n';
    }
    return faults_.str();
  }

  // Rounding can put two evaluations on different sides of a kink.
  bool may_have_met_a_kink() const { return (traits_ & has_kink) != 0 && is_only_inexact_; }

 private:
  void check() {
    const Graph graph = graph_with_conditionals(program_, parts_);
    const Model model = compiled(graph);
    weights_ = model.weights();
    start_ = model.get_weights();
    stage_ = "optimised";
    const Observation got = observe(model, graph);
    if (random_ops_ == 0 && program_.dtype == float32) check_predictor(model, graph, got.outputs);
    if (random_ops_ == 0 && program_.dtype == float64 && (traits_ & hides_gradient) == 0)
      check_slope(model, graph, got);
    if (program_.is_wide) tally_wide_paths(got);
    on_reference_path([&] {
      stage_ = "reference path";
      const Observation reference = observe(compiled(graph), graph);
      compare(got, reference);
      for (std::size_t i = 0; i < weights_.size(); ++i)
        expect_that(got.gradients[i].has_value() == reference.gradients[i].has_value(), "presence",
                    i);
      if (!near(got.outputs, reference.outputs, 0) && program_.dtype == float32)
        ++tally_["rounded as only tuned kernels do"];

      // Draws depend on an op's number among the random ones, which is sure to agree only for one.
      if (random_ops_ > 1) return;
      stage_ = "oracle";
      const Graph plain = graph_without_conditionals(program_, parts_);
      const Observation oracle = observe(compiled(plain), plain);
      compare(got, oracle);
      check_presence(got, oracle);
      if (!has_loops_) return;
      stage_ = "unrolled";
      const Graph written_out = graph_with_conditionals(program_, parts_, Loops::unrolled);
      const Observation unrolled = observe(compiled(written_out), written_out);
      compare(got, unrolled);
      // A loop uses all its operands, even one that no turn reads. Unrolled, the work behind that
      // one may move into a branch that never runs.
      check_presence(got, unrolled, true);
      check_presence(unrolled, got);
    });
    is_only_inexact_ = true;
  }

  static Model compiled(const Graph& graph) {
    const Model model(graph.inputs, graph.output);
    model.compile({.optimizer = optimizers::SGD({.learning_rate = learning_rate}), .loss = "mse"});
    model.set_random_seed(7);
    return model;
  }

  void restore_weights() const {
    for (std::size_t i = 0; i < weights_.size(); ++i) weights_[i].assign(start_[i]);
  }

  Observation observe(const Model& model, const Graph& graph) const {
    Observation seen;
    seen.outputs = model.predict_on_batch(graph.feed)[0];
    const Gradients gradients = model.gradients(graph.feed, program_.targets);
    seen.loss = model.train_on_batch(graph.feed, program_.targets).at("loss");
    for (const Variable& weight : weights_) {
      seen.gradients.push_back(gradients.contains(weight) ? std::optional(gradients.at(weight))
                                                          : std::nullopt);
      seen.stepped.push_back(weight.value());
    }
    restore_weights();
    return seen;
  }

  double tolerance() const { return program_.dtype == float32 ? 1e-4 : 1e-10; }

  void compare(const Observation& got, const Observation& want) {
    const double allowed = tolerance();
    expect(near(got.outputs, want.outputs, allowed), "outputs");
    expect(near(got.loss, want.loss, allowed), "loss");
    // The terms of a gradient can cancel, so it is measured against the others too.
    double least_scale = 0;
    for (const std::optional<Array>& gradient : want.gradients) {
      if (gradient) least_scale = std::max(least_scale, largest_magnitude(*gradient) / 20);
    }
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      if (!weights_[i].trainable()) {
        expect(near(got.stepped[i], want.stepped[i], allowed), "statistic", i);
        if (!near(got.stepped[i], start_[i], 0)) ++tally_["moved a statistic"];
        continue;
      }
      expect(near_gradient(got.stepped[i], want.stepped[i], allowed, learning_rate * least_scale),
             "step", i);
      if (got.gradients[i] && want.gradients[i])
        expect(near_gradient(*got.gradients[i], *want.gradients[i], allowed, least_scale),
               "gradient", i);
      // The step has other draws than `gradients` had, and a learned gate may then choose
      // otherwise.
      if (!got.gradients[i] && random_ops_ == 0)
        expect(near(got.stepped[i], start_[i], 0), "step without a gradient", i);
    }
  }

  // The oracle gives zeros to work whose rows a later choice drops, where sinking may leave none.
  // A second derivative that is zero by its form may be present on either side.
  void check_presence(const Observation& got, const Observation& oracle,
                      bool may_have_zeros = false) {
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      if (!got.gradients[i]) {
        expect_that(!oracle.gradients[i] || largest_magnitude(*oracle.gradients[i]) == 0,
                    "missing gradient", i);
        if (weights_[i].trainable()) ++tally_["left a gradient out"];
      } else if (!oracle.gradients[i]) {
        expect_that(
            (differentiates_ || may_have_zeros) && largest_magnitude(*got.gradients[i]) == 0,
            "needless gradient", i);
      }
    }
  }

  // It freezes the weights, and so folds and packs more.
  void check_predictor(const Model& model, const Graph& graph, const Array& want) {
    stage_ = "Predictor";
    Predictor predictor = model.predictor({.max_batch_size = program_.rows, .threads = 2});
    std::ranges::copy(graph.feed[0].values<float>(), predictor.input<float>(0).begin());
    for (const int i : {1, 2})
      std::ranges::copy(graph.feed[i].values<int>(), predictor.input<int>(i).begin());
    predictor.run(program_.rows);
    const Array got = Array::borrow(predictor.output<float>(0).data(), predictor.output_shape(0));
    expect(near(got, want, tolerance()), "outputs");
  }

  // Along one random direction through all weights.
  void check_slope(const Model& model, const Graph& graph, const Observation& got) {
    stage_ = "finite differences";
    constexpr double step = 1e-6;
    std::vector<Array> above = start_, below = start_;
    double slope = 0, scale = 0;
    for (unsigned i = 0; i < weights_.size(); ++i) {
      const std::vector<double> direction = values_of(noise(start_[i].shape(), i + 1));
      std::vector<double> up = values_of(start_[i]), down = up;
      const double* gradient =
          got.gradients[i] ? got.gradients[i]->values<double>().data() : nullptr;
      for (std::size_t j = 0; j < direction.size(); ++j) {
        up[j] += step * direction[j];
        down[j] -= step * direction[j];
        if (gradient == nullptr) continue;
        slope += gradient[j] * direction[j];
        scale += gradient[j] * gradient[j];
      }
      above[i] = Array::from(up, start_[i].shape());
      below[i] = Array::from(down, start_[i].shape());
    }
    const auto loss_at = [&](const std::vector<Array>& values) {
      model.set_weights(values);
      return model.train_on_batch(graph.feed, program_.targets).at("loss");
    };
    expect(near_gradient(slope, (loss_at(above) - loss_at(below)) / (2 * step), 1e-6,
                         std::sqrt(scale)),
           "slope");
    restore_weights();
    ++tally_[differentiates_ ? "checked the slope of a gradient" : "checked a slope"];
  }

  // No result shows these two paths, so this holds the first switch to the engine's own thresholds.
  void tally_wide_paths(const Observation& got) {
    const int width = parts_.width;
    int products = 0;
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      for (const Block& branch : program_.block[0].blocks) {
        const std::string key = branch[0].generator->name + " " + std::to_string(branch[0].weights);
        if (weights_[i].name() == key + " matrix" && got.gradients[i]) ++products;
      }
    }
    if (products > 0 && detail::is_worth_factoring(program_.rows / 2, width, width))
      ++tally_["was worth factoring"];
    // Reading a branch's weights counts as four more rows.
    if (products == 2 &&
        2 * width * width * (program_.rows + 8) >= detail::Threads::least_shared_work)
      ++tally_["was worth running side by side"];
  }

  void expect(const testing::AssertionResult& result, const char* what,
              std::optional<std::size_t> weight = {}) {
    if (result) return;
    faults_ << stage_ << ": " << what << (weight ? " of " + weights_[*weight].name() : "") << ": "
            << result.message() << '\n';
  }
  void expect_that(bool holds, const char* what, std::size_t weight) {
    expect(testing::AssertionResult(holds), what, weight);
  }

  const Program& program_;
  Parts parts_;
  Tally& tally_;
  unsigned traits_ = 0;
  int random_ops_ = 0;
  bool differentiates_ = false;
  bool has_loops_ = false;
  std::vector<Variable> weights_;
  std::vector<Array> start_;
  const char* stage_ = "building";
  bool is_only_inexact_ = false;  // Nothing threw.
  std::ostringstream faults_;
};

unsigned setting(const char* name, unsigned usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? static_cast<unsigned>(std::stoul(text)) : usual;
}

TEST(RandomGraphs, AgreeWithTheirOracles) {
  constexpr unsigned usual_count = 300;
  const unsigned first = setting("SWITCHYARD_FIRST_GRAPH", 1);
  const unsigned count = setting("SWITCHYARD_GRAPHS", usual_count);
  Tally tally;
  unsigned second_tries = 0;
  for (unsigned seed = first, failures = 0; seed < first + count && failures < 10; ++seed) {
    const Program program = draw_program(seed);
    for_each_expression(program.block, [&](const Expression& e) {
      if (e.generator != nullptr) ++tally[e.generator->name];
    });
    Trial trial(program, seed, tally);
    const std::string faults = trial.run();
    if (faults.empty()) continue;
    // Other weights miss the kink, while a fault stays, since the program and the routes do.
    if (trial.may_have_met_a_kink() && Trial(program, ~seed, tally).run().empty()) {
      ++second_tries;
      continue;
    }
    ++failures;
    ADD_FAILURE() << "seed " << seed << '\n' << faults << program;
  }
  RecordProperty("second_tries", static_cast<int>(second_tries));
  EXPECT_LE(second_tries, 1 + count / 1000) << "too many to blame on kinks";
  if (count < usual_count) return;
  for (const char* event :
       {"rounded as only tuned kernels do", "was worth factoring", "was worth running side by side",
        "moved a statistic", "left a gradient out", "checked a slope",
        "checked the slope of a gradient", "looped for each row", "looped for the batch"})
    EXPECT_GT(tally[event], 0) << "no graph " << event;
  for (const auto* table : {&generators(), &partial_functions()}) {
    for (const Generator& generator : *table)
      EXPECT_GT(tally[generator.name], 0) << generator.name << " was never drawn";
  }
}

TEST(RandomGraphs, CanDrawEveryOpThatUsersReach) {
  const std::map<std::string_view, std::string_view> left_out{
      {"print", "It writes to the log."},
      {"row_count", "It is for fixed batches, and these programs have free ones."},
      {"gradient", "It is drawn, but is gone before a graph runs."},
      {"dot_product_attention", "It is drawn, but is gone before a graph runs."},
      {"training", "Dropout draws it, but it is gone before a graph runs."},
      {"batch_normalization", "It is drawn, but the reference path runs its parts."},
      {"layer_normalization", "It is drawn, but the reference path runs its parts."},
  };
  const Profile profile;
  const auto run = [](const Expression& e) {
    Program program = draw_program(1);
    program.dtype = float32;
    program.block = {e};
    Parts parts(program.dtype, program.channels, 1);
    const Graph graph = graph_with_conditionals(program, parts);
    const Model model(graph.inputs, graph.output);
    model.compile({.loss = "mse"});
    (void)model.gradients(graph.feed, program.targets);
  };
  on_reference_path([&] {
    for (const Generator& generator : generators()) run({.generator = &generator, .variant = 3});
    run({.kind = Expression::Kind::case_of,
         .per_row = true,
         .rowless_branch = 0,
         .blocks = {{}, {}}});
    for (const Generator& partial : partial_functions()) {
      run({.kind = Expression::Kind::guard,
           .generator = &partial,
           .per_row = true,
           .blocks = {{}}});
    }
  });
  std::set<std::string, std::less<>> ran;
  for (const Profile::Entry& entry : profile.entries()) ran.insert(entry.op);
  for (const detail::OpDef* op : detail::all_ops()) {
    if (op->has(detail::is_internal)) continue;
    EXPECT_NE(ran.contains(op->name), left_out.contains(op->name))
        << op->name << " needs either a generator or a reason";
  }
}

}  // namespace
}  // namespace switchyard::tests::random_graphs
