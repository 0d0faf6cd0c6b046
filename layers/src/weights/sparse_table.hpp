#pragma once

#include <switchyard/variable.hpp>

namespace switchyard::detail {

// Sets Weight::is_sparse, before any training. Throws unless the weight is a matrix of reals whose
// constraint treats rows apart.
void make_sparse(const Variable& table);

}  // namespace switchyard::detail
