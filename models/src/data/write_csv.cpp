#include <ostream>
#include <switchyard/table.hpp>

#include "core/elements.hpp"
#include "data/reading.hpp"
#include "io/csv_text.hpp"
#include "io/files.hpp"

namespace switchyard {
namespace {

using namespace detail;

Index row_size(const CsvColumn& column) { return Dims(column.values.shape()).without(0).size(); }

std::string cell_text(const CsvColumn& column, Index position) {
  const Array& values = column.values;
  if (column.labels.empty()) {
    return visit_dtype(values.dtype(),
                       [&]<class T>(T) { return fmt::format("{}", values.values<T>()[position]); });
  }
  const double index = element_at(values.data(), values.dtype(), position);
  require(index >= 0 && index < static_cast<double>(column.labels.size()),
          "column \"{}\" has no label for the index {}", column.name, index);
  return csv_text(column.labels[static_cast<std::size_t>(index)]);
}

std::string as_csv(const std::vector<CsvColumn>& columns) {
  require(!columns.empty(), "a CSV file needs a column");
  std::vector<std::string> cells;
  for (const CsvColumn& column : columns) {
    const Shape& shape = column.values.shape();
    require(shape.rank() > 0 && shape[0] == columns[0].values.shape()[0],
            "column \"{}\" has shape {}, but all must have the same rows", column.name, shape);
    const Index size = row_size(column);
    for (Index i = 0; i < size; ++i)
      cells.push_back(csv_text(size == 1 ? column.name : fmt::format("{}_{}", column.name, i)));
  }
  std::string text = join(cells, ",") + '\n';
  for (Index row = 0; row < Index{columns[0].values.shape()[0]}; ++row) {
    cells.clear();
    for (const CsvColumn& column : columns) {
      const Index size = row_size(column);
      for (Index i = 0; i < size; ++i) cells.push_back(cell_text(column, row * size + i));
    }
    text += join(cells, ",") + '\n';
  }
  return text;
}

}  // namespace

void write_csv(const std::filesystem::path& path, const std::vector<CsvColumn>& columns) {
  within_memory(path.string(), [&] { write_file(path, as_csv(columns)); });
}

void write_csv(std::ostream& out, const std::vector<CsvColumn>& columns) {
  const std::string text = within_memory("the CSV stream", [&] { return as_csv(columns); });
  require(static_cast<bool>(out << text), "cannot write to the CSV stream");
}

}  // namespace switchyard
