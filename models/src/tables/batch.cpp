// From a table to a batch, for training and testing.
#include "core/access.hpp"
#include "data/reading.hpp"
#include "tables/examples.hpp"

namespace switchyard {
namespace {

using namespace detail;

Batch read_batch(const Model& model, const std::filesystem::path& path, const TableOptions& options,
                 TableTask::Use use) {
  return within_memory(path.string(), [&] {
    TableTask task(model, path, options, use);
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

}  // namespace switchyard
