// From a CSV file to a saved model and a file of predictions. The `treatment` column picks the
// head. Usage: csv_to_model [FOLDER]
#include <fstream>
#include <iostream>
#include <random>
#include <switchyard/switchyard.hpp>

namespace sy = switchyard;
using namespace sy::layers;

namespace {

// A made-up trial, as a spreadsheet with decimal commas saves it. The drug helps the young, and
// surgery those with a low marker.
void write_trial(const std::filesystem::path& path) {
  std::mt19937 engine(1);
  std::ofstream out(path);
  out << "Trial 7\r\n\r\nPatient;Age;Marker;Treatment;Outcome\r\n";
  for (int patient = 1; patient <= 1000; ++patient) {
    const auto age = 20 + engine() % 60;
    const auto tenths = engine() % 100;
    const bool has_drug = engine() % 2 == 0;
    const bool recovers = has_drug ? age < 50 : tenths < 40;
    out << patient << ';' << age << ';' << tenths / 10 << ',' << tenths % 10 << ';'
        << (has_drug ? "drug" : "surgery") << ';' << (recovers ? "recovered" : "ill") << "\r\n";
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::filesystem::path folder = argc > 1 ? argv[1] : ".";
  write_trial(folder / "trial.csv");
  sy::set_random_seed(1);

  const sy::Table table = sy::read_csv(folder / "trial.csv");
  const sy::Array values = table.numbers({"age", "marker"});
  const sy::Labels treatments = table.labels("treatment");
  const sy::Labels outcomes = table.labels("outcome");

  auto measures = sy::Input({.shape = {2}, .name = "measures"});
  auto treatment = sy::Input({.shape = {}, .dtype = sy::int32, .name = "treatment"});
  const Normalization normalization;
  normalization.adapt(values);
  auto hidden = Dense(16, "relu")(normalization(measures));
  const SwitchCase heads({Dense(2, "softmax"), Dense(2, "softmax")}, {.name = "chance"});
  sy::Model model({measures, treatment}, heads(treatment, hidden));
  model.compile({.optimizer = sy::optimizers::Adam({.learning_rate = 0.01}),
                 .loss = "sparse_categorical_crossentropy",
                 .metrics = {"accuracy"}});
  const sy::History history = model.fit({values, treatments.indices}, outcomes.indices,
                                        {.epochs = 10, .verbose = 2, .validation_split = 0.2});
  model.save(folder / "trial.keras");

  const sy::Model loaded = sy::load_model(folder / "trial.keras");
  const sy::Model decision(loaded.inputs(),
                           {loaded.outputs()[0], sy::ops::argmax(loaded.outputs()[0], -1)});
  const sy::Outputs predicted = decision.predict({values, treatments.indices});
  sy::write_csv(folder / "predictions.csv", {{"patient", table.numbers({"patient"}, sy::int32)},
                                             {"chance", predicted[0]},
                                             {"outcome", predicted[1], outcomes.names}});

  const sy::Labels written = sy::read_csv(folder / "predictions.csv").labels("outcome");
  const double agreement =
      xt::mean(xt::equal(written.indices.view<int>(), outcomes.indices.view<int>()))();
  std::cout << "held-out accuracy " << history.at("val_accuracy").back()
            << "; predictions.csv agrees with " << agreement << " of the rows\n";
  return history.at("val_accuracy").back() >= 0.95 && agreement >= 0.95 ? 0 : 1;
} catch (const sy::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
