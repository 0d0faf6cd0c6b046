#include "distributed/messages.hpp"

#include <vector>

#include "distributed/route_sums.hpp"

namespace switchyard::detail {
namespace {

template <class Entry, class BroadcastEntry>
void broadcast_list(Cluster& cluster, std::vector<Entry>& list, int root,
                    const BroadcastEntry& broadcast_entry) {
  std::size_t size = list.size();
  broadcast(cluster, size, root);
  list.resize(size);
  for (Entry& entry : list) broadcast_entry(entry);
}

}  // namespace

void broadcast(Cluster& cluster, Array& array, int root) {
  cluster.broadcast(array.mutable_data(), array.size() * bytes_of(array.dtype()), root);
}

void broadcast(Cluster& cluster, std::string& text, int root) {
  std::size_t size = text.size();
  broadcast(cluster, size, root);
  text.resize(size);
  cluster.broadcast(text.data(), std::ssize(text), root);
}

void broadcast(Cluster& cluster, Logs& logs, int root) {
  std::vector<std::pair<std::string, double>> figures(logs.begin(), logs.end());
  broadcast_list(cluster, figures, root, [&](auto& figure) {
    broadcast(cluster, figure.first, root);
    broadcast(cluster, figure.second, root);
  });
  logs = Logs(figures.begin(), figures.end());
}

std::pair<int, Index> largest_of_all(Cluster& cluster, Index value) {
  std::vector<double> values(cluster.size());
  values[cluster.rank()] = static_cast<double>(value);
  cluster.sum(values.data(), float64, std::ssize(values));
  const auto largest = std::ranges::max_element(values);
  return {static_cast<int>(largest - values.begin()), static_cast<Index>(*largest)};
}

RouteCounts sum_of_all(Cluster& cluster, const RouteCounts& own) {
  RouteCounts all;
  for (int rank = 0; rank < cluster.size(); ++rank) {
    std::vector<std::pair<std::string, std::vector<BranchRows>>> switches(own.begin(), own.end());
    broadcast_list(cluster, switches, rank, [&](auto& entry) {
      broadcast(cluster, entry.first, rank);
      broadcast_list(cluster, entry.second, rank, [&](BranchRows& branch) {
        broadcast(cluster, branch.branch, rank);
        broadcast(cluster, branch.rows, rank);
      });
    });
    for (const auto& [name, branches] : switches) add_rows(all[name], branches);
  }
  return all;
}

}  // namespace switchyard::detail
