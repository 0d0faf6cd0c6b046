#pragma once
// Which work treats rows apart, and so may run on only some of them.

#include "graph/node.hpp"

namespace switchyard::detail {

// The usual answers to OpDef::row_wise.
bool always_row_wise(const Node& node);
bool never_row_wise(const Node& node);
bool row_wise_if_broadcast(const Node& node);    // For element-wise ops.
bool row_wise_in_first_input(const Node& node);  // For ops whose other inputs are weights.
bool row_wise_off_axis(const Node& node);        // For ops whose attributes are an AlongAxis.

inline bool has_rows(const Tensor& x) { return dims_of(x).rank() > 0 && is_rows(dims_of(x)[0]); }
// Whether this is a scalar that holds a number of rows.
inline bool is_row_count(const Tensor& x) { return is_rows(type_of(x).symbol); }

// Whether a body that runs on some of the rows of `choice` sees only those of a tensor. Throws if
// that cannot be decided.
bool is_gathered(const Dims& tensor, const Dims& choice);

// Whether `node` may run on only some of the rows that the symbol `rows` counts. A count of those
// rows that it takes as a size must then be theirs.
bool runs_on_some_rows(const Node& node, Index rows);
// The same, among nodes that all do. A count of rows is then that of the rows that run, so it may
// serve only as a size.
bool belongs_with_some_rows(const Node& node, Index rows);

}  // namespace switchyard::detail
