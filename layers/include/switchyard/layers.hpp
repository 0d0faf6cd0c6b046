#pragma once

#include <switchyard/input.hpp>
#include <switchyard/layer.hpp>
#include <switchyard/layers/activations.hpp>
#include <switchyard/layers/attention.hpp>
#include <switchyard/layers/batch_normalization.hpp>
#include <switchyard/layers/branching.hpp>
#include <switchyard/layers/core.hpp>
#include <switchyard/layers/dropout.hpp>
#include <switchyard/layers/embedding.hpp>
#include <switchyard/layers/merging.hpp>
#include <switchyard/layers/normalization.hpp>
#include <switchyard/layers/preprocessing.hpp>
#include <switchyard/layers/recurrent.hpp>
#include <switchyard/layers/regularization.hpp>
#include <switchyard/layers/reshaping.hpp>
#include <switchyard/layers/sequences.hpp>
