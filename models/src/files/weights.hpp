#pragma once
// The weights of a model in HDF5 files.

#include "files/hdf5.hpp"
#include "files/layout.hpp"

namespace switchyard::detail {

// The dataset of each variable.
using WeightPaths = std::vector<std::pair<Variable, std::string>>;

// Where a model and a file differ.
struct Mismatches {
  // Throws `reason`, unless it skips. `weights` is empty for what only the file has.
  void add(const std::vector<Variable>& weights, const std::string& reason);

  bool skips = false;
  std::vector<SkippedWeight> skipped{};
};

void write_weights(const std::vector<Place>& places, const Survey& survey, Hdf5Writer& file);
// In a Keras weights file, where folders follow class names and positions. A layer that has another
// number of weights there is a mismatch.
WeightPaths find_weights(const std::vector<Place>& places, const Hdf5Reader& file,
                         Mismatches& mismatches);
// So are the weights in such a file of a layer that `places` lacks.
void find_other_layers(const std::vector<Place>& places, const Hdf5Reader& file,
                       Mismatches& mismatches);
// Takes out the weights that have another shape in the file, with the rest of a built-in layer's.
void drop_misfits(WeightPaths& paths, const std::vector<Place>& places, const Hdf5Reader& file,
                  Mismatches& mismatches);

void read_weights(const WeightPaths& paths, const Hdf5Reader& file);

// An attribute that lists names, which may be split into parts.
std::vector<std::string> name_list(const Hdf5Reader& file, const std::string& path,
                                   const std::string& attribute);
void check_count(const Layer& layer, std::size_t needed, std::size_t found,
                 const std::string& path);

}  // namespace switchyard::detail
