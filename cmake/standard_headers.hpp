// Precompiled for each library. Parsing these is about half the cost of compiling a usual file.

// Without optimisation, fmt turns some on for itself. Precompiled, that leaves g++ with the
// intrinsics of an optimised build, which do not compile.
#ifdef __OPTIMIZE__
#include <fmt/core.h>
#endif

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstring>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <variant>
#include <vector>
