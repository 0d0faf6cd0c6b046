#pragma once

#include <filesystem>
#include <switchyard/logs.hpp>
#include <switchyard/model.hpp>

namespace switchyard {

/// The model as Graphviz DOT, with each branch as a cluster. Render it with `dot -Tsvg`.
std::string model_to_dot(const Model& model);
void plot_model(const Model& model, const std::filesystem::path& path);

/// Writes an SVG of learning curves: a panel for each figure, with its validation curve.
void plot_history(const History& history, const std::filesystem::path& path);

}  // namespace switchyard
