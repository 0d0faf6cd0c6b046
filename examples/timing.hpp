#pragma once

#include <chrono>
#include <switchyard/model.hpp>

namespace example {

inline double milliseconds_to_predict(const switchyard::Model& model,
                                      const switchyard::Array& images) {
  (void)model.predict(images, {.batch_size = 256});
  const auto start = std::chrono::steady_clock::now();
  (void)model.predict(images, {.batch_size = 256});
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

}  // namespace example
