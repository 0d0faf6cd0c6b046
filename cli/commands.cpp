#include "commands.hpp"

#include <fmt/core.h>

#include <fstream>
#include <iostream>
#include <switchyard/datasets.hpp>
#include <switchyard/plot.hpp>
#include <switchyard/saving.hpp>
#include <switchyard/settings.hpp>

#include "array_files.hpp"
#include "extensions.hpp"
#include "stop_on_signal.hpp"

#ifdef SWITCHYARD_HAS_MPI
#include <switchyard/mpi.hpp>
#endif

namespace switchyard::cli {
namespace {

bool has_trained(const Model& model) {
  try {
    return model.optimizer().iterations() > 0;
  } catch (const Error&) {
    return false;  // It has no optimizer.
  }
}

Model open_json(const std::string& path, const LoadLimits& limits) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  // A byte past the limit is enough for the library to refuse it.
  for (char c = 0; std::ssize(text) <= limits.max_config_bytes && file.get(c);) text += c;
  if (text.empty()) throw Error(fmt::format("{}: it cannot be read, or is empty", path));
  return model_from_json(text, {.limits = limits});
}

Model open_model(const Arguments& arguments) {
  set_num_threads(arguments.threads);
  // The seed also decides the first weights of a model that has none.
  if (arguments.seed && is_json(arguments.model)) set_random_seed(*arguments.seed);
  Model model = is_json(arguments.model)
                    ? open_json(arguments.model, arguments.limits)
                    : load_model(arguments.model, {.limits = arguments.limits});
  if (!arguments.weights.empty())
    model.load_weights(arguments.weights, {.limits = arguments.limits});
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

TableOptions table_options(const Arguments& arguments) {
  TableOptions options = arguments.table;
  options.verbose = !arguments.quiet;
  // Labels were spread for the loss of training, which another need not want.
  if (!arguments.loss.empty()) options.one_hot = options.one_hot.value_or(false);
  return options;
}

std::vector<Array> read_inputs(const Model& model, const Arguments& arguments) {
  return read_arrays(
      arguments.inputs, [&] { return model.input_names(); }, arguments.table.csv.limits);
}

Batch read_array_examples(const Model& model, const Arguments& arguments) {
  return {read_inputs(model, arguments),
          read_arrays(
              arguments.targets, [&] { return model.output_names(); }, arguments.table.csv.limits)};
}

void refuse_overwriting(const std::string& output, const Arguments& arguments) {
  std::vector<std::string> sources = arguments.inputs;
  sources.insert(sources.end(), {arguments.data, arguments.model, arguments.weights});
  for (const std::string& source : sources) {
    std::error_code missing;
    if (std::filesystem::equivalent(file_of(source), output, missing))
      throw Error(fmt::format("{}: -o would overwrite a file that is read", output));
  }
}

PredictOptions prediction_options(const Arguments& arguments) {
  return {.batch_size = arguments.batch_size, .stream_steps = arguments.stream_steps};
}

void predict_from_table(const Model& model, const Arguments& arguments) {
  if (arguments.outputs.size() > 1 ||
      (!arguments.outputs.empty() && has_extension(arguments.outputs[0], ".npy")))
    throw Error("with --data, all outputs go to one CSV file");
  const std::vector<CsvColumn> columns =
      predict_table(model, arguments.data, table_options(arguments), prediction_options(arguments));
  if (arguments.outputs.empty()) return write_csv(std::cout, columns);
  write_csv(arguments.outputs[0], columns);
}

void write_outputs(const Model& model, const Outputs& outputs,
                   const std::vector<std::string>& paths) {
  const auto is_csv = [](const std::string& path) { return has_extension(path, ".csv"); };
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

void check_model_name(const std::string& path) {
  if (!has_extension(path, ".keras"))
    throw Error(fmt::format("{}: a model's name must end in .keras", path));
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
  for (const std::string& output : arguments.outputs) {
    refuse_overwriting(output, arguments);
    if (has_extension(output, ".npz"))
      throw Error(fmt::format("{}: predictions are written as .npy or .csv", output));
  }
  const Model model = open_model(arguments);
  if (!arguments.data.empty()) return predict_from_table(model, arguments);
  write_outputs(model, model.predict(read_inputs(model, arguments), prediction_options(arguments)),
                arguments.outputs);
}

void evaluate(const Arguments& arguments) {
  const Model model = open_model(arguments);
  const Batch data = arguments.data.empty()
                         ? read_array_examples(model, arguments)
                         : read_test_table(model, arguments.data, table_options(arguments));
  advising_on_loss([&] {
    const Logs logs = model.evaluate(
        data.x, data.y, {.batch_size = arguments.batch_size, .verbose = arguments.quiet ? 0 : 1});
    for (const auto& [name, value] : logs)
      std::cout << fmt::format("{}: {:.7g}\n", printable(name), value);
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
  if (has_extension(arguments.model, ".safetensors"))
    throw Error(
        fmt::format("{}: an export cannot be trained; give its .keras file", arguments.model));
  check_model_name(arguments.outputs[0]);
  std::vector<std::shared_ptr<Callback>> hooks{std::make_shared<StopOnSignal>()};
  if (!arguments.checkpoint.empty()) {
    check_model_name(arguments.checkpoint);
    hooks.push_back(callbacks::ModelCheckpoint(arguments.checkpoint, {.limits = arguments.limits}));
  }
  const Model model = open_model(arguments);
  const Batch data = arguments.data.empty()
                         ? read_array_examples(model, arguments)
                         : read_training_table(model, arguments.data, table_options(arguments));
  if (arguments.adapt) model.adapt(data.x);
  const SaveOptions saving{.limits = arguments.limits};
  check_save(model, arguments.outputs[0], saving);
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
  model.save(arguments.outputs[0], saving);
  if (!is_chief) return;
  if (StopOnSignal::has_come()) {
    std::cerr << "Interrupted; saved what was learned to " << printable(arguments.outputs[0])
              << '\n';
  } else if (history.empty()) {
    std::cerr << "The model has reached --epochs " << arguments.epochs << " already\n";
  }
}

}  // namespace switchyard::cli
