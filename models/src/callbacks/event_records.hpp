#pragma once
// The records of a TensorBoard file. Each is an Event message in TFRecord's frame.

#include <switchyard/logs.hpp>

namespace switchyard::detail {

// Times are in seconds since 1970. A file starts with the first of these.
std::string version_record(double time);
std::string scalars_record(double time, std::int64_t step, const Logs& scalars);

}  // namespace switchyard::detail
