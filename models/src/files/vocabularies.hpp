#pragma once
// What Keras keeps of a lookup layer outside its configuration.

#include "files/layout.hpp"
#include "files/members.hpp"

namespace switchyard::detail {

// Gives the layers that Keras adapted their vocabularies, which are text files in its archive.
void read_vocabularies(const std::vector<Place>& places, const OpenMember& open,
                       const Hdf5Reader& file, Index limit);
void refuse_awaited_vocabularies(const Layer& model);
// Our configuration has them too, but Keras looks here.
void write_idf_weights(const std::vector<Place>& places, Hdf5Writer& file);

}  // namespace switchyard::detail
