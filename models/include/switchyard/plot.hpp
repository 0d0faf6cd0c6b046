#pragma once

#include <filesystem>
#include <switchyard/logs.hpp>
#include <switchyard/model.hpp>

namespace switchyard {

/// The model as Graphviz DOT, with each branch as a cluster.
std::string model_to_dot(const Model& model);
/// Writes that. A name that ends in .svg, .png, .pdf or another image's extension gets the image
/// from Graphviz's `dot`, and it throws if that is not on the PATH.
void plot_model(const Model& model, const std::filesystem::path& path);

/// Writes an SVG of learning curves: a panel for each figure, with its validation curve.
void plot_history(const History& history, const std::filesystem::path& path);

}  // namespace switchyard
