#pragma once
// What the manual's code blocks take for granted.

#include <iostream>
#include <switchyard/mpi.hpp>
#include <switchyard/switchyard.hpp>

#include "catalog/catalog.hpp"
#include "graph/rows.hpp"
#include "kernels/kernel.hpp"

namespace sy = switchyard;
namespace ops = sy::ops;
using namespace sy::layers;

extern sy::Model model;
extern sy::Tensor x;
extern xt::xarray<float> images, features, targets;
extern xt::xarray<int> tasks, labels;
extern std::span<const char> buffer;
