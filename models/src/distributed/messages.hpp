#pragma once
// Sends values between processes. Numbers travel as their bytes, so no locale can change them.

#include <switchyard/array.hpp>
#include <switchyard/logs.hpp>
#include <type_traits>

#include "distributed/cluster.hpp"

namespace switchyard::detail {

// Each replaces its argument by that of process `root`.
template <class T>
requires std::is_trivially_copyable_v<T>
void broadcast(Cluster& cluster, T& value, int root = 0) {
  cluster.broadcast(&value, sizeof(value), root);
}
// Every process's array has the same size and dtype already.
void broadcast(Cluster& cluster, Array& array, int root = 0);
void broadcast(Cluster& cluster, std::string& text, int root = 0);
void broadcast(Cluster& cluster, Logs& logs, int root = 0);

// The first process whose `value` is the largest, and that value.
std::pair<int, Index> largest_of_all(Cluster& cluster, Index value);
RouteCounts sum_of_all(Cluster& cluster, const RouteCounts& own);

}  // namespace switchyard::detail
