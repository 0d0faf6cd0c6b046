#pragma once
// Helpers for the tests of model files.

#include <switchyard/saving.hpp>

#include "config/config.hpp"
#include "support/support.hpp"

namespace switchyard::tests {

// The values that fixtures/keras/generate.py feeds.
Array wave(const Shape& shape);

std::string saved_bytes(const Model& model);
Model from_bytes(const std::string& bytes, const LoadOptions& options = {});
inline Model reloaded(const Model& model) { return from_bytes(saved_bytes(model)); }

std::string member_of(const std::string& archive, const char* name);
// How many constants the weights file holds.
std::size_t stored_constants(const std::string& archive);
std::string with_member(const std::string& archive, const char* name, const std::string& content);
// Changes a JSON member.
std::string edited(const std::string& archive, const std::function<void(detail::Config&)>& edit,
                   const char* name = "config.json");

}  // namespace switchyard::tests
