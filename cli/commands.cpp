#include "commands.hpp"

#include <fmt/core.h>

#include <atomic>
#include <csignal>
#include <iostream>
#include <switchyard/callbacks.hpp>
#include <switchyard/datasets.hpp>
#include <switchyard/plot.hpp>
#include <switchyard/saving.hpp>
#include <switchyard/settings.hpp>

#include "table_feed.hpp"

#ifdef SWITCHYARD_HAS_MPI
#include <switchyard/mpi.hpp>
#endif

namespace switchyard::cli {
namespace {

// Stops `fit` after the step in which Ctrl-C came. A second Ctrl-C ends the process.
class StopOnInterrupt : public Callback {
 public:
  void on_train_begin(const Model& /*model*/) override {
    std::signal(SIGINT, [](int) {
      interrupted = true;
      std::signal(SIGINT, SIG_DFL);
    });
  }
  void on_train_batch_end(const Model& model, std::int64_t /*batch*/,
                          const Logs& /*logs*/) override {
    if (interrupted) model.stop_training();
  }

  static inline std::atomic<bool> interrupted = false;
};

Model open_model(const Arguments& arguments) {
  set_num_threads(arguments.threads);
  if (arguments.seed) set_random_seed(*arguments.seed);
  Model model = load_model(arguments.model);
  if (arguments.loss.empty()) return model;
  CompileOptions options{.loss = Loss(arguments.loss)};
  if (!arguments.optimizer.empty()) options.optimizer = Optimizer(arguments.optimizer);
  for (const std::string& name : arguments.metrics)
    options.metrics.entries.emplace_back(Metric(name));
  model.compile(options);
  return model;
}

std::vector<Array> read_arrays(const std::vector<std::string>& paths) {
  std::vector<Array> arrays;
  for (const std::string& path : paths) arrays.push_back(read_npy(path));
  return arrays;
}

Batch read_examples(const Model& model, const Arguments& arguments) {
  if (arguments.data.empty())
    return {read_arrays(arguments.inputs), read_arrays(arguments.targets)};
  TableFeed table(model, arguments);
  Batch data{table.inputs(), table.targets()};
  if (!arguments.quiet) std::cerr << table.notes();
  return data;
}

void predict_table(const Model& model, const Arguments& arguments) {
  if (arguments.outputs.size() > 1 ||
      (!arguments.outputs.empty() && arguments.outputs[0].ends_with(".npy")))
    throw Error("with --data, all outputs go to one CSV file");
  TableFeed table(model, arguments);
  const std::vector<CsvColumn> columns =
      table.columns_for(model.predict(table.inputs(), {.batch_size = arguments.batch_size}));
  if (!arguments.quiet) std::cerr << table.notes();
  if (arguments.outputs.empty()) return write_csv(std::cout, columns);
  write_csv(arguments.outputs[0], columns);
}

// Finding these out after training would lose the work.
void check_destination(const std::filesystem::path& path) {
  if (path.extension() != ".keras")
    throw Error(fmt::format("{}: a model's name must end in .keras", path.string()));
  if (!std::filesystem::is_directory(std::filesystem::absolute(path).parent_path()))
    throw Error(fmt::format("{}: its folder does not exist", path.string()));
}

}  // namespace

void summary(const Arguments& arguments) { open_model(arguments).summary(std::cout); }

void plot(const Arguments& arguments) {
  const Model model = open_model(arguments);
  if (arguments.outputs.empty()) {
    std::cout << model_to_dot(model);
  } else {
    plot_model(model, arguments.outputs[0]);
  }
}

void predict(const Arguments& arguments) {
  const Model model = open_model(arguments);
  if (!arguments.data.empty()) return predict_table(model, arguments);
  const Outputs outputs =
      model.predict(read_arrays(arguments.inputs), {.batch_size = arguments.batch_size});
  if (arguments.outputs.size() != outputs.size()) {
    throw Error(fmt::format("the model has {} output(s), but -o was given {} time(s)",
                            outputs.size(), arguments.outputs.size()));
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) write_npy(arguments.outputs[i], outputs[i]);
}

void evaluate(const Arguments& arguments) {
  const Model model = open_model(arguments);
  const Batch data = read_examples(model, arguments);
  const Logs logs = model.evaluate(
      data.x, data.y, {.batch_size = arguments.batch_size, .verbose = arguments.quiet ? 0 : 1});
  for (const auto& [name, value] : logs) std::cout << fmt::format("{}: {:.7g}\n", name, value);
}

void fit(const Arguments& arguments) {
#ifdef SWITCHYARD_HAS_MPI
  std::optional<MpiSession> mpi;
  if (arguments.distributed) mpi.emplace();
#else
  if (arguments.distributed)
    throw Error("--distributed needs a switchyard that was built with MPI");
#endif

  check_destination(arguments.outputs[0]);
  const Model model = open_model(arguments);
  const Batch data = read_examples(model, arguments);
  std::vector<std::shared_ptr<Callback>> hooks{std::make_shared<StopOnInterrupt>()};
  if (!arguments.checkpoint.empty())
    hooks.push_back(callbacks::ModelCheckpoint(arguments.checkpoint));
  model.fit(data.x, data.y,
            {.batch_size = arguments.batch_size,
             .epochs = arguments.epochs,
             .verbose = arguments.quiet ? 0 : 1,
             .callbacks = hooks,
             .validation_split = arguments.validation_split,
             .shuffle = !arguments.no_shuffle,
             .initial_epoch = arguments.initial_epoch});
  model.save(arguments.outputs[0]);
  if (StopOnInterrupt::interrupted)
    std::cerr << "Interrupted; saved what was learned to " << arguments.outputs[0] << '\n';
}

}  // namespace switchyard::cli
