#include "commands.hpp"

#include <fmt/core.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <iostream>
#include <sstream>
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

bool has_trained(const Model& model) {
  try {
    return model.optimizer().iterations() > 0;
  } catch (const Error&) {
    return false;  // It has no optimizer.
  }
}

Model open_json(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::ostringstream text;
  if (!(text << file.rdbuf())) throw Error(fmt::format("{}: it cannot be read, or is empty", path));
  return model_from_json(text.str());
}

Model open_model(const Arguments& arguments) {
  set_num_threads(arguments.threads);
  // The seed also decides the first weights of a model that has none.
  if (arguments.seed && is_json(arguments.model)) set_random_seed(*arguments.seed);
  Model model = is_json(arguments.model) ? open_json(arguments.model) : load_model(arguments.model);
  if (!arguments.weights.empty()) model.load_weights(arguments.weights);
  if (arguments.seed) model.set_random_seed(*arguments.seed);
  if (arguments.loss.empty()) return model;
  CompileOptions options{
      .loss = arguments.loss,
      .metrics = {{"", std::vector<Metric>(arguments.metrics.begin(), arguments.metrics.end())}}};
  if (!arguments.optimizer.empty()) options.optimizer = Optimizer(arguments.optimizer);
  // A restarted job repeats its flags, and must not lose the state of its optimizer.
  if (arguments.resume && has_trained(model)) options.optimizer = model.optimizer();
  model.compile(options);
  return model;
}

// The library's advice is for C++.
void advising_on_loss(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    const std::string message = error.what();
    const std::size_t advice = message.find(": call compile");
    if (advice == std::string::npos) throw;
    throw Error(message.substr(0, advice) + ": give --loss");
  }
}

std::vector<Array> read_arrays(const std::vector<std::string>& paths) {
  std::vector<Array> arrays;
  for (const std::string& path : paths) arrays.push_back(read_npy(path));
  return arrays;
}

Batch read_examples(const Model& model, const Arguments& arguments, bool shows_notes) {
  if (arguments.data.empty())
    return {read_arrays(arguments.inputs), read_arrays(arguments.targets)};
  TableFeed table(model, arguments);
  Batch data{table.inputs(), table.targets()};
  if (shows_notes) std::cerr << table.notes();
  return data;
}

void refuse_overwriting(const std::string& output, const Arguments& arguments) {
  std::vector<std::string> sources = arguments.inputs;
  sources.insert(sources.end(), {arguments.data, arguments.model, arguments.weights});
  for (const std::string& source : sources) {
    std::error_code missing;
    if (std::filesystem::equivalent(source, output, missing))
      throw Error(fmt::format("{}: -o would overwrite a file that is read", output));
  }
}

PredictOptions prediction_options(const Arguments& arguments) {
  return {.batch_size = arguments.batch_size, .stream_steps = arguments.stream_steps};
}

void predict_table(const Model& model, const Arguments& arguments) {
  if (arguments.outputs.size() > 1 ||
      (!arguments.outputs.empty() && arguments.outputs[0].ends_with(".npy")))
    throw Error("with --data, all outputs go to one CSV file");
  TableFeed table(model, arguments);
  const std::vector<CsvColumn> columns =
      table.columns_for(model.predict(table.inputs(), prediction_options(arguments)));
  if (!arguments.quiet) std::cerr << table.notes();
  if (arguments.outputs.empty()) return write_csv(std::cout, columns);
  write_csv(arguments.outputs[0], columns);
}

void write_outputs(const Model& model, const Outputs& outputs,
                   const std::vector<std::string>& paths) {
  const auto is_csv = [](const std::string& path) { return path.ends_with(".csv"); };
  const std::vector<std::string> names = model.output_names();
  std::vector<CsvColumn> columns;
  for (std::size_t i = 0; i < outputs.size(); ++i) columns.push_back({names[i], outputs[i]});
  if (paths.size() == 1 && is_csv(paths[0])) return write_csv(paths[0], columns);
  if (paths.size() != outputs.size()) {
    throw Error(fmt::format("the model has {} output(s), but -o was given {} time(s)",
                            outputs.size(), paths.size()));
  }
  for (std::size_t i = 0; i < outputs.size(); ++i)
    is_csv(paths[i]) ? write_csv(paths[i], {columns[i]}) : write_npy(paths[i], outputs[i]);
}

// Finding these out after training would lose the work.
void check_extension(const std::filesystem::path& path) {
  if (path.extension() != ".keras")
    throw Error(fmt::format("{}: a model's name must end in .keras", path.string()));
}

void check_destination(const std::filesystem::path& path) {
  check_extension(path);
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
    refuse_overwriting(arguments.outputs[0], arguments);
    plot_model(model, arguments.outputs[0]);
  }
}

void export_model(const Arguments& arguments) {
  refuse_overwriting(arguments.outputs[0], arguments);
  open_model(arguments).export_to(arguments.outputs[0]);
}

void predict(const Arguments& arguments) {
  for (const std::string& output : arguments.outputs) refuse_overwriting(output, arguments);
  const Model model = open_model(arguments);
  if (!arguments.data.empty()) return predict_table(model, arguments);
  write_outputs(model, model.predict(read_arrays(arguments.inputs), prediction_options(arguments)),
                arguments.outputs);
}

void evaluate(const Arguments& arguments) {
  const Model model = open_model(arguments);
  const Batch data = read_examples(model, arguments, !arguments.quiet);
  advising_on_loss([&] {
    const Logs logs = model.evaluate(
        data.x, data.y, {.batch_size = arguments.batch_size, .verbose = arguments.quiet ? 0 : 1});
    for (const auto& [name, value] : logs) std::cout << fmt::format("{}: {:.7g}\n", name, value);
  });
}

void fit(const Arguments& arguments) {
#ifdef SWITCHYARD_HAS_MPI
  std::optional<MpiSession> mpi;
  if (arguments.distributed) mpi.emplace();
  const bool is_chief = !mpi || mpi->rank() == 0;
#else
  if (arguments.distributed)
    throw Error("--distributed needs a switchyard that was built with MPI");
  const bool is_chief = true;
#endif
  if (is_chief) check_destination(arguments.outputs[0]);
  std::vector<std::shared_ptr<Callback>> hooks{std::make_shared<StopOnInterrupt>()};
  if (!arguments.checkpoint.empty()) {
    check_extension(arguments.checkpoint);
    hooks.push_back(callbacks::ModelCheckpoint(arguments.checkpoint));
  }
  const Model model = open_model(arguments);
  const Batch data = read_examples(model, arguments, is_chief && !arguments.quiet);
  History history;
  advising_on_loss([&] {
    if (arguments.learning_rate) model.optimizer().set_learning_rate(*arguments.learning_rate);
    history = model.fit(data.x, data.y,
                        {.batch_size = arguments.batch_size,
                         .epochs = arguments.epochs,
                         .verbose = arguments.quiet ? 0 : 1,
                         .callbacks = hooks,
                         .validation_split = arguments.validation_split,
                         .shuffle = !arguments.no_shuffle,
                         .resume = arguments.resume});
  });
  model.save(arguments.outputs[0]);
  if (!is_chief) return;
  if (StopOnInterrupt::interrupted) {
    std::cerr << "Interrupted; saved what was learned to " << arguments.outputs[0] << '\n';
  } else if (history.empty()) {
    std::cerr << "The model has reached --epochs " << arguments.epochs << " already\n";
  }
}

}  // namespace switchyard::cli
