#pragma once
// What a switch leaves in the arena for its gradient.

#include <new>
#include <span>

#include "kernels/value.hpp"

namespace switchyard::detail {

// A branch that was taken, and its part of Routes::order.
struct Route {
  int branch;
  std::int32_t begin, count;
  Index work_per_row;
};

// Where one run of a switch sent its rows. It lives in a block, with its lists behind it.
struct Routes {
  Block* block;
  std::span<Route> taken;         // In ascending order of the branches.
  std::span<std::int32_t> order;  // The rows of each in turn. Empty for a whole batch.

  static Routes& make(Arena& arena, std::size_t taken, std::size_t rows) {
    Block* block = arena.take(
        static_cast<Index>(sizeof(Routes) + taken * sizeof(Route) + rows * sizeof(std::int32_t)));
    auto* list = reinterpret_cast<Route*>(as_bytes(block->data()) + sizeof(Routes));
    auto* order = reinterpret_cast<std::int32_t*>(list + taken);
    return *new (block->data()) Routes{block, {list, taken}, {order, rows}};
  }
  Index rows() const { return std::ssize(order); }
};

// The values that the branches which ran have saved. It holds a reference to each, and to the
// routes.
struct Tape {
  const Routes* routes;
  std::span<Value>* entries;  // For each of the routes.

  static const Tape& in(const Value& value) { return *value.as<Tape>(); }

  // Makes `value` a tape of absent entries, `counts[k]` of them for branch k.
  static void make(Value& value, const Routes& routes, std::span<const int> counts, Arena& arena) {
    std::size_t bytes = sizeof(Tape);
    for (const Route& route : routes.taken)
      bytes += sizeof(std::span<Value>) + counts[route.branch] * sizeof(Value);
    value.block = arena.take(static_cast<Index>(bytes));
    value.data = value.block->data();
    value.present = true;
    Arena::retain(routes.block);
    auto* lists = reinterpret_cast<std::span<Value>*>(as_bytes(value.data) + sizeof(Tape));
    new (value.data) Tape{&routes, lists};
    auto* next = reinterpret_cast<Value*>(lists + routes.taken.size());
    for (const Route& route : routes.taken) {
      new (lists++) std::span<Value>(next, counts[route.branch]);
      next = std::uninitialized_default_construct_n(next, counts[route.branch]);
    }
  }
};

}  // namespace switchyard::detail
