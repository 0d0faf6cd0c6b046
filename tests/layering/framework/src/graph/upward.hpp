// A mistake on purpose, for the test of scripts/check_layering.
#include "runtime/plan.hpp"
