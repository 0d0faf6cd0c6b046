#pragma once
// The subcommands. Results go to stdout or to files, progress to stderr; failures throw.

#include <cstdint>
#include <optional>
#include <string>
#include <switchyard/table_feed.hpp>
#include <vector>

namespace switchyard::cli {

struct Arguments {
  std::string model, weights;
  std::vector<std::string> inputs, targets, outputs;
  std::string data, checkpoint;
  TableOptions table;  // Its limits are those of the arrays too.
  LoadLimits limits;
  bool adapt = false;
  std::int64_t batch_size = 32;
  std::int64_t stream_steps = 0;
  int epochs = 1;
  bool resume = false;
  std::optional<double> learning_rate;
  bool distributed = false;
  double validation_split = 0;
  bool no_shuffle = false;
  bool quiet = false;
  std::string optimizer, loss;
  std::vector<std::string> metrics;
  std::optional<std::uint64_t> seed;
  int threads = 0;
};

void summary(const Arguments& arguments);
void plot(const Arguments& arguments);
void export_model(const Arguments& arguments);
void predict(const Arguments& arguments);
void evaluate(const Arguments& arguments);
void fit(const Arguments& arguments);

}  // namespace switchyard::cli
