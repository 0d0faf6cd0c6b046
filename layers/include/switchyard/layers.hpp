#pragma once

#include <switchyard/input.hpp>
#include <switchyard/layer.hpp>
#include <switchyard/layers/batch_normalization.hpp>
#include <switchyard/layers/branching.hpp>
#include <switchyard/layers/core.hpp>
#include <switchyard/layers/dropout.hpp>
