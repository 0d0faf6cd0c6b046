#include "data/cells.hpp"
#include "data/column_values.hpp"
#include "data/reading.hpp"

namespace switchyard {

using namespace detail;

std::int64_t Table::rows() const { return data_->rows; }

const std::vector<std::string>& Table::columns() const { return data_->layout.names; }

std::vector<std::string> Table::columns_except(const std::vector<std::string>& left_out) const {
  return data_->names_except(left_out);
}

std::optional<std::string> Table::find_column(std::string_view column) const {
  return data_->find(column);
}

bool Table::is_text(std::string_view column) const {
  return is_mostly_text(*data_, data_->place_of(column));
}

Array Table::numbers(const std::vector<std::string>& columns, DType dtype) const {
  return within_memory(data_->source, [&] {
    std::vector<Source> sources;
    for (const std::string& name : columns) sources.push_back({data_->place_of(name)});
    return read_values(*data_, sources, dtype);
  });
}

Array Table::texts(const std::vector<std::string>& columns) const {
  return within_memory(data_->source, [&] {
    std::vector<Index> places;
    for (const std::string& name : columns) places.push_back(data_->place_of(name));
    return read_texts(*data_, places);
  });
}

Labels Table::labels(std::string_view column, std::vector<std::string> names) const {
  return within_memory(data_->source, [&] {
    Source source{data_->place_of(column), std::move(names)};
    for (Cells cells(*data_, source.place); source.labels.empty() && cells.advance();) {
      if (marks_missing_value(cells.text()) && lower_case(cells.text()) != "none")
        cells.refuse("marks a missing value; if it is a label, list the labels");
    }
    if (source.labels.empty()) source.labels = distinct_labels(*data_, source.place);
    const Array indices = read_values(*data_, {&source, 1}, int32).reshape({rows()});
    return Labels{indices, std::move(source.labels)};
  });
}

}  // namespace switchyard
