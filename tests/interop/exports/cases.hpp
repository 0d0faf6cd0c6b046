#pragma once
// Folders for check_in_onnx_runtime.py. Each has model.onnx, or else refusal.txt with the reason,
// and a folder for each run: inputs x*, then our predictions p*, or failure.txt if the run throws.
// With shapes_only.txt, values are not compared.

#include "support/support.hpp"

namespace switchyard::tests::onnx_cases {

using Arrays = std::vector<Array>;

// False if the export was refused. A run that throws must fail in ONNX Runtime too, with `words`.
bool write_case(const std::filesystem::path& folder, const Model& model,
                const std::vector<Arrays>& feeds, const std::string& words = "");

// Where ONNX or ONNX Runtime differs from us unless a writer takes care.
void write_edge_cases(const std::filesystem::path& out);
// Conditionals and loops, with the ways in which they fail.
void write_control_cases(const std::filesystem::path& out);

}  // namespace switchyard::tests::onnx_cases
