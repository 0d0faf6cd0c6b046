// The command line's spelling and exit statuses.
#include <CLI/CLI.hpp>
#include <iostream>
#include <limits>
#include <sstream>

#include "commands.hpp"
#include "extensions.hpp"

namespace {

using namespace switchyard::cli;
using switchyard::CsvOptions;
using switchyard::Missing;
using switchyard::printable;

constexpr int failure = 1;
constexpr int wrong_usage = 2;

CLI::Range at_least(int least) { return {least, std::numeric_limits<int>::max()}; }

// An option that takes one value each time, so that it never swallows the model's path.
CLI::Option* add_repeated(CLI::App& command, const std::string& name,
                          std::vector<std::string>& values, const std::string& type,
                          const std::string& help) {
  return command.add_option(name, values, help)->allow_extra_args(false)->type_name(type);
}

// Each is named after the library's field, which its errors give.
void add_limit(CLI::App& command, const std::string& name, std::int64_t& limit,
               const std::string& help) {
  CLI::Option* option = command.add_option(name, limit, help)->group("Limits");
  option->capture_default_str()->check(
      CLI::Range(std::int64_t{1}, std::int64_t{1} << 60).description(""));
  if (name.ends_with("bytes")) option->transform(CLI::AsSizeValue(false).description("SIZE"));
}

void add_model_limits(CLI::App& command, switchyard::LoadLimits& limits) {
  add_limit(command, "--max-file-bytes", limits.max_file_bytes, "Of a model or its weights");
  add_limit(command, "--max-config-bytes", limits.max_config_bytes, "Of a model's JSON");
  add_limit(command, "--max-nesting", limits.max_nesting, "Models and branches inside one another");
  add_limit(command, "--max-layers", limits.max_layers, "In a model");
  add_limit(command, "--max-ops", limits.max_ops, "In a model");
}

void add_data_limits(CLI::App& command, switchyard::DataLimits& limits) {
  add_limit(command, "--max-data-bytes", limits.max_data_bytes, "Of a CSV, .npy or .npz file");
  add_limit(command, "--max-unpacked-bytes", limits.max_unpacked_bytes,
            "Of a pipe, a compressed array or padded texts");
  add_limit(command, "--max-columns", limits.max_columns, "In a table");
}

CLI::App& add_command(CLI::App& app, Arguments& arguments, const std::string& name,
                      void (*run)(const Arguments&), const std::string& help) {
  CLI::App& command = *app.add_subcommand(name, help);
  command
      .add_option("model", arguments.model,
                  "A .keras, .h5, .json or .safetensors file, or an unzipped .keras folder")
      ->type_name("FILE")
      ->required();
  command.add_option("--weights", arguments.weights, "Load these weights into the model")
      ->type_name("FILE");
  add_model_limits(command, arguments.limits);
  command.callback([&command, &arguments, run] {
    const bool takes_data = command.get_option_no_throw("--data") != nullptr;
    if (takes_data && arguments.inputs.empty() && arguments.data.empty())
      throw CLI::RequiredError("-x or --data");
    if (run == predict && arguments.data.empty() && arguments.outputs.empty())
      throw CLI::RequiredError("With -x, -o");
    if ((run == predict || run == evaluate || run == export_model) && is_json(arguments.model) &&
        arguments.weights.empty())
      throw CLI::RequiredError("With a .json model, --weights");
    run(arguments);
  });
  return command;
}

void add_table(CLI::App& command, Arguments& arguments, bool with_targets) {
  CLI::Option* data = command.add_option("--data", arguments.data, "A CSV file, in place of -x")
                          ->type_name("FILE")
                          ->excludes("-x");
  const auto for_table = [&](CLI::Option* option) { return option->needs(data)->group("Tables"); };
  data->group("Tables");
  for_table(add_repeated(command, "--target", arguments.table.target, "COLUMN",
                         "A column of targets; the default is that of training"));
  for_table(
      add_repeated(command, "--drop", arguments.table.drop, "COLUMN", "A column to leave out"));
  const auto set_labels = [&arguments](const std::vector<std::string>& entries) {
    for (const std::string& entry : entries) {
      const std::string column = entry.substr(0, entry.find('='));
      std::istringstream list(entry.substr(column.size() + 1));
      for (std::string label; std::getline(list, label, ',');)
        arguments.table.labels[column].push_back(label);
    }
  };
  for_table(command.add_option_function<std::vector<std::string>>(
                "--labels", set_labels, "The texts of a column, in the order of their indices"))
      ->allow_extra_args(false)
      ->type_name("COLUMN=A,B,...")
      ->check([](const std::string& entry) {
        return entry.find('=') == std::string::npos ? "needs the form COLUMN=A,B,..." : "";
      });
  const auto set_missing = [&arguments](const std::string& word) {
    arguments.table.missing = word == "mean"   ? Missing::mean
                              : word == "skip" ? Missing::skip
                                               : Missing::error;
  };
  for_table(command.add_option_function<std::string>(
                "--missing", set_missing, "Fill a gap with its column's mean, or skip its row"))
      ->check(CLI::IsMember({"mean", "skip", "error"}));
  for_table(command.add_option("--window", arguments.table.window,
                               "Make an input of every N rows, with the next row's target"))
      ->type_name("N")
      ->check(at_least(0).description(""));
  if (with_targets) {
    data->excludes("-y");
    for_table(command.add_flag_callback(
        "--one-hot", [&arguments] { arguments.table.one_hot = true; },
        "Spread labels over the classes"));
  } else {
    for_table(add_repeated(command, "--keep", arguments.table.keep, "COLUMN",
                           "A column to copy to the predictions"));
  }
  CsvOptions& csv = arguments.table.csv;
  const auto add_character = [&](const char* name, std::optional<char>& value,
                                 const std::vector<std::string>& choices, const char* help) {
    const auto set = [&value](const std::string& text) {
      value = text == "tab" ? '\t' : text == "space" ? ' ' : text[0];
    };
    for_table(command.add_option_function<std::string>(name, set, help))
        ->check(CLI::IsMember(choices).description(""));
  };
  add_character("--delimiter", csv.delimiter, {",", ";", "|", "tab", "space"},
                "',', ';', '|', 'tab' or 'space'");
  add_character("--decimal", csv.decimal, {".", ","}, "'.' or ','");
  for_table(command.add_flag_callback(
      "--header", [&csv] { csv.header = true; }, "The first row names the columns"));
  for_table(command.add_flag_callback(
                "--no-header", [&csv] { csv.header = false; }, "Columns are named 1, 2, ..."))
      ->excludes("--header");
  for_table(command.add_option("--skip-lines", csv.skip_lines, "Lines above the table"))
      ->check(at_least(0).description(""));
}

void add_data(CLI::App& command, Arguments& arguments, bool with_targets) {
  add_repeated(command, "-x,--input", arguments.inputs, "FILE",
               "A .npy file or FILE.npz:ARRAY; one for each input, in the model's order");
  if (with_targets) {
    add_repeated(command, "-y", arguments.targets, "FILE",
                 "The same for the targets; one for each output");
  }
  add_table(command, arguments, with_targets);
  add_data_limits(command, arguments.table.csv.limits);
  command.add_option("--batch-size", arguments.batch_size, "Rows in each step")
      ->check(at_least(1).description(""))
      ->capture_default_str();
  command.add_flag("-q,--quiet", arguments.quiet, "Show no progress");
  command.add_option("--threads", arguments.threads, "The default is one for each CPU")
      ->check(at_least(0).description(""));
}

void add_objective(CLI::App& command, Arguments& arguments) {
  CLI::Option* loss = command.add_option(
      "--loss", arguments.loss, "Compile with this loss, in place of the file's training setup");
  add_repeated(command, "--metric", arguments.metrics, "TEXT", "A metric to report")->needs(loss);
}

void add_training(CLI::App& fit, Arguments& arguments) {
  fit.add_option("--optimizer", arguments.optimizer, "The default is rmsprop")->needs("--loss");
  fit.add_option("--epochs", arguments.epochs, "Passes over the data")
      ->check(at_least(1).description(""))
      ->capture_default_str();
  fit.add_flag("--adapt", arguments.adapt, "First adapt the preprocessing layers to the data");
  fit.add_flag("--resume", arguments.resume,
               "Go on from the batch where the file's training stopped, up to --epochs");
  fit.add_option("--learning-rate", arguments.learning_rate, "In place of the optimizer's own");
  fit.add_option("--checkpoint", arguments.checkpoint,
                 "Save here after each epoch; may hold {epoch}")
      ->type_name("FILE");
  fit.add_flag("--distributed", arguments.distributed,
               "Train together with the other processes of mpirun");
  fit.add_option("--validation-split", arguments.validation_split,
                 "The share of rows, from the end, to hold out")
      ->check(CLI::Range(0.0, 1.0).description(""));
  fit.add_flag("--no-shuffle", arguments.no_shuffle, "Keep the rows in their order");
  fit.add_option("--seed", arguments.seed, "For shuffling and dropout, in place of the file's");
  add_repeated(fit, "-o,--output", arguments.outputs, "FILE", "The trained model, a .keras file")
      ->expected(1)
      ->required();
}

void add_commands(CLI::App& app, Arguments& arguments) {
  add_command(app, arguments, "summary", summary, "Print a table of the model's layers");

  CLI::App& plotting = add_command(app, arguments, "plot", plot, "Draw the graph with Graphviz");
  add_repeated(plotting, "-o,--output", arguments.outputs, "FILE",
               "A .dot file, or an image such as .svg; the default is DOT on stdout")
      ->expected(1);

  CLI::App& predicting = add_command(app, arguments, "predict", predict, "Run the model");
  add_data(predicting, arguments, false);
  add_repeated(predicting, "-o,--output", arguments.outputs, "FILE",
               "A .npy file for each output, or one .csv file; with --data, the default is stdout");
  predicting
      .add_option("--stream", arguments.stream_steps,
                  "Feed each sequence to a streaming predictor, this many steps at a time")
      ->type_name("STEPS")
      ->check(at_least(1).description(""));

  CLI::App& evaluating =
      add_command(app, arguments, "evaluate", evaluate, "Print the loss and the metrics");
  add_data(evaluating, arguments, true);
  add_objective(evaluating, arguments);

  CLI::App& fitting =
      add_command(app, arguments, "fit", fit,
                  "Train and save; Ctrl-C or SIGTERM stops after the step and saves");
  add_data(fitting, arguments, true);
  add_objective(fitting, arguments);
  add_training(fitting, arguments);

  CLI::App& exporting =
      add_command(app, arguments, "export", export_model, "Write the model for another engine");
  add_repeated(exporting, "-o,--output", arguments.outputs, "FILE", "A .safetensors or .onnx file")
      ->expected(1)
      ->required();
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app("Inspect, run and train Keras models.", "switchyard");
  Arguments arguments;
  try {
    app.set_version_flag("--version", "switchyard " SWITCHYARD_VERSION);
    app.require_subcommand(0, 1);
    app.failure_message([](const CLI::App* /*command*/, const CLI::Error& error) {
      return printable(error.what()) + "\nRun with --help for more information.\n";
    });
    add_commands(app, arguments);
    app.parse(argc, argv);
    // Checked here, so that a mistyped subcommand is named first.
    if (app.get_subcommands().empty()) throw CLI::RequiredError::Subcommand(1);
    if (!std::cout.flush()) throw std::runtime_error("cannot write to stdout");
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : wrong_usage;
  } catch (const std::bad_alloc&) {
    std::cerr << "switchyard: out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << "switchyard: " << printable(error.what()) << '\n';
  }
  return failure;
}
