// A Model's side of reading tables.
#include <switchyard/input.hpp>

#include "core/access.hpp"
#include "data/reading.hpp"
#include "feeding/table_examples.hpp"
#include "model/model_impl.hpp"
#include "ops/internal.hpp"
#include "passes/lowering.hpp"

namespace switchyard {
namespace {

using namespace detail;

std::vector<TableModel::Port> ports_of(const Tensors& tensors, const Names& names,
                                       bool are_inputs) {
  std::vector<TableModel::Port> ports;
  for (const Tensor& tensor : tensors) {
    ports.push_back(
        {names[ports.size()], tensor.dtype(), tensor.shape(), are_inputs && is_text_input(tensor)});
  }
  return ports;
}

TableModel description_of(const Model& model, const TableSchema& schema) {
  return {ports_of(model.inputs(), model.input_names(), true),
          ports_of(model.outputs(), model.output_names(), false), schema.to_text()};
}

Batch read_batch(const Model& model, const std::filesystem::path& path, const TableOptions& options,
                 TableTask::Use use) {
  return within_memory(path.string(), [&] {
    const TableModel description = description_of(model, TableSchema(model.metadata()));
    TableTask task(description, path, options, use);
    const TableExamples examples = read_examples(task, match_columns(task));
    Batch batch{examples.inputs, examples.targets};
    Access::parts(batch.x) = examples.windows;
    if (use == TableTask::Use::training) task.schema.store_in(model.metadata());
    task.report();
    return batch;
  });
}

}  // namespace

Batch read_training_table(const Model& model, const std::filesystem::path& path,
                          const TableOptions& options) {
  return read_batch(model, path, options, TableTask::Use::training);
}

Batch read_test_table(const Model& model, const std::filesystem::path& path,
                      const TableOptions& options) {
  return read_batch(model, path, options, TableTask::Use::testing);
}

TableModel table_model(const Model& model, const PredictOptions& options) {
  TableSchema schema(model.metadata());
  const Tensors outputs =
      inline_calls(impl_of(model).graph().without_masks(), false, false).results;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (logits_of_sigmoid(outputs[i]).defined()) schema.set(schema_key::sigmoid(i), {"yes"});
  }
  TableModel description = description_of(model, schema);
  description.predict = [model, options](const std::vector<Array>& inputs) {
    const Outputs results = model.predict(inputs, options);
    return std::vector<Array>(results.begin(), results.end());
  };
  description.batch_size = options.batch_size;
  return description;
}

}  // namespace switchyard
