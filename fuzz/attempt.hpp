#pragma once

#include <switchyard/error.hpp>

template <class Action>
void attempt(const Action& action) {
  try {
    action();
  } catch (
      const switchyard::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
}
