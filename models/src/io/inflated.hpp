#pragma once

#include <cstdint>

#include "io/bytes.hpp"

namespace switchyard::detail {

// What a raw deflate stream unpacks to, without holding it. The stream is unpacked once here, and
// this throws unless it has that size and CRC-32.
SharedBytes inflated_bytes(SharedBytes stream, Index size, std::uint32_t checksum);

}  // namespace switchyard::detail
