#pragma once
// What a loop leaves in the arena for its gradient: a stack of turns.

#include <new>
#include <span>

#include "kernels/value.hpp"

namespace switchyard::detail {

// The rows that take a turn. A loop for the whole batch counts as having one.
struct TurnRows {
  Index count = 0;
  Block* block = nullptr;  // Their positions, ascending. Null if they are all the rows.

  const std::int32_t* positions() const {
    return block != nullptr ? static_cast<const std::int32_t*>(block->data()) : nullptr;
  }
  Index operator[](Index i) const { return block != nullptr ? positions()[i] : i; }
};

// It holds a reference to its rows and to each entry.
struct TapedTurn {
  Block* block;
  TapedTurn* below;
  TurnRows rows;
  std::span<Value> entries;
};

struct LoopTape {
  Index rows, length;  // Of the whole loop.
  Index turns = 0;
  TapedTurn* top = nullptr;

  static LoopTape& in(const Value& value) { return *value.as<LoopTape>(); }

  static void make(Value& value, Index rows, Index length, Arena& arena) {
    value.block = arena.take(sizeof(LoopTape));
    value.data = new (value.block->data()) LoopTape{rows, length};
    value.present = true;
  }

  // Its entries start absent.
  void push(const TurnRows& taking, int entries, Arena& arena) {
    Block* block = arena.take(static_cast<Index>(sizeof(TapedTurn) + entries * sizeof(Value)));
    auto* first = reinterpret_cast<Value*>(as_bytes(block->data()) + sizeof(TapedTurn));
    std::uninitialized_default_construct_n(first, entries);
    Arena::retain(taking.block);
    top = new (block->data()) TapedTurn{block, top, taking, std::span(first, entries)};
    ++turns;
  }

  // Once the entries of the top turn have been taken.
  void pop() {
    const TapedTurn turn = *top;
    top = turn.below;
    Arena::release(turn.rows.block);
    Arena::release(turn.block);
  }
};

}  // namespace switchyard::detail
