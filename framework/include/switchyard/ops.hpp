#pragma once

#include <switchyard/ops/activations.hpp>
#include <switchyard/ops/arrays.hpp>
#include <switchyard/ops/attention.hpp>
#include <switchyard/ops/control_flow.hpp>
#include <switchyard/ops/gradients.hpp>
#include <switchyard/ops/image.hpp>
#include <switchyard/ops/linalg.hpp>
#include <switchyard/ops/loops.hpp>
#include <switchyard/ops/math.hpp>
#include <switchyard/ops/normalization.hpp>
#include <switchyard/ops/random.hpp>
#include <switchyard/ops/reductions.hpp>
#include <switchyard/ops/windows.hpp>
