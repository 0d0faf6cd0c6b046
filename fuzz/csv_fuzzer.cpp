// Any text gives a table or an Error, and so does each way of reading its columns.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <sstream>
#include <switchyard/input.hpp>
#include <switchyard/table_feed.hpp>

#include "attempt.hpp"
#include "memory_file.hpp"

namespace sy = switchyard;

namespace {

void read_column(const sy::Table& table, const std::string& column) {
  attempt([&] { (void)table.is_text(column); });
  for (const sy::DType dtype : {sy::boolean, sy::int32, sy::int64})
    attempt([&] { (void)table.numbers({column}, dtype); });
  attempt([&] {
    const sy::Array numbers = table.numbers({column});
    const auto is_finite = [](float value) { return std::isfinite(value); };
    if (!std::ranges::all_of(numbers.values<float>(), is_finite)) std::abort();
  });
  attempt([&] {
    const sy::Labels labels = table.labels(column);
    std::ostringstream out;
    sy::write_csv(out, {{column, labels.indices, labels.names}});
  });
}

// It takes any number of columns, and knows the means of two and the labels of one.
sy::Model echo_model() {
  const sy::Tensor x = sy::Input({.shape = {sy::None}, .name = "x"});
  const sy::Model model(x, x);
  model.metadata() = {{"switchyard.means x", {"1", "2"}},
                      {"switchyard.labels input x 1", {"a", "b"}}};
  return model;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  constexpr std::size_t most_columns = 8;
  for (const sy::CsvOptions& options :
       {sy::CsvOptions{}, sy::CsvOptions{.decimal = ',', .header = true, .skip_lines = 1}}) {
    attempt([&] {
      std::istringstream in(std::string(data, data + size));
      const sy::Table table = sy::read_csv(in, options);
      for (std::size_t i = 0; i < std::min(table.columns().size(), most_columns); ++i)
        read_column(table, table.columns()[i]);
    });
  }
  static const sy::Model echo = echo_model();
  const std::string path = memory_file(data, size);
  std::clog.setstate(std::ios::failbit);  // For the warnings.
  attempt([&] { sy::predict_table(echo, path, {.missing = sy::Missing::mean}); });
  attempt([&] { sy::predict_table(echo, path, {.missing = sy::Missing::skip, .window = 2}); });
  return 0;
}
