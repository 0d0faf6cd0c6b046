#pragma once
// The attributes of the array ops, which writers of other formats read too.

#include <optional>

#include "core/attributes.hpp"

namespace switchyard::detail {

// A shape, of which some sizes come from inputs.
struct ExtentList {
  static constexpr Index free = -1;        // Whatever the others leave.
  static constexpr Index from_input = -2;  // The next input.

  std::vector<Index> sizes{};

  void fields(AttributeFields& f) { f.rest(sizes); }
};

struct ReductionSpec {
  bool keepdims = false;
  std::vector<Index> axes{};  // None means all.

  void fields(AttributeFields& f) {
    f(keepdims);
    f.rest(axes);
  }
};

struct TransposeSpec {
  std::vector<Index> axes{};  // None reverses them.

  void fields(AttributeFields& f) { f.rest(axes); }
};

struct SliceSpec {
  struct Cut {
    Index axis = 0;
    std::optional<Index> start{}, stop{};
    Index step = 1;

    void fields(AttributeFields& f) {
      f(axis);
      f(start);
      f(stop);
      f(step);
    }
  };

  std::vector<Cut> cuts{};

  void fields(AttributeFields& f) { f.rest(cuts); }
};

struct PadSpec {
  struct Widths {
    Index before = 0, after = 0;

    void fields(AttributeFields& f) {
      f(before);
      f(after);
    }
  };

  std::vector<Widths> axes{};

  void fields(AttributeFields& f) { f.rest(axes); }
};

struct TakeSpec {
  Index axis = 0;
  bool wraps = true;  // Whether a negative index counts from the end.

  void fields(AttributeFields& f) {
    f(axis);
    f(wraps);
  }
};

struct TopKSpec {
  Index count = 1;

  void fields(AttributeFields& f) { f(count); }
};

struct MatmulSpec {
  bool transposes_a = false, transposes_b = false;

  void fields(AttributeFields& f) {
    f(transposes_a);
    f(transposes_b);
  }
};

// For an op that is told its output's dtype.
struct OutputDType {
  DType dtype = float32;

  void fields(AttributeFields& f) { f(dtype); }
};

}  // namespace switchyard::detail
