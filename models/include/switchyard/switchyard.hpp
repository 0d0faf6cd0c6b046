#pragma once

#include <switchyard/callbacks.hpp>
#include <switchyard/datasets.hpp>
#include <switchyard/layers.hpp>
#include <switchyard/model.hpp>
#include <switchyard/ops.hpp>
#include <switchyard/plot.hpp>
#include <switchyard/profile.hpp>
#include <switchyard/saving.hpp>
#include <switchyard/settings.hpp>
#include <switchyard/table.hpp>
#include <switchyard/table_feed.hpp>
#include <switchyard/xtensor.hpp>
