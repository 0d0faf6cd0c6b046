#pragma once

#include <switchyard/error.hpp>

template <class Action>
void attempt(const Action& action) {
  try {
    action();
  } catch (const switchyard::Error&) {
    return;  // A refusal is a right answer.
  }
}
