#pragma once
// Fashion-MNIST (Zalando Research, MIT licence), as the examples use it.

#include <cstdint>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <string>
#include <switchyard/datasets.hpp>

namespace example {

namespace sy = switchyard;

struct Images {
  sy::Array pixels;  // float32 in [0, 1]
  sy::Array labels;  // int32 in [0, 10)
};

struct FashionMnist {
  Images train, test;
};

inline Images read_images(const std::filesystem::path& folder, const std::string& part,
                          const sy::Shape& row) {
  sy::Array pixels = sy::read_idx(folder / (part + "-images-idx3-ubyte.gz")).astype(sy::float32);
  for (float& value : pixels.mutable_values<float>()) value /= 255;
  sy::Shape shape{pixels.shape()[0]};
  for (const sy::Dim size : row) shape.push_back(size);
  return {pixels.reshape(shape),
          sy::read_idx(folder / (part + "-labels-idx1-ubyte.gz")).astype(sy::int32)};
}

// From the folder that the first argument names, or Debian's. `row` is the shape of one image.
inline FashionMnist load_fashion_mnist(int argc, char** argv, const sy::Shape& row = {784}) {
  const std::filesystem::path folder = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist";
  if (!std::filesystem::is_directory(folder)) {
    throw sy::Error("there is no folder " + folder.string() +
                    ". Run `sudo apt-get install dataset-fashion-mnist`, or name a folder that "
                    "holds the four gzipped IDX files");
  }
  return {read_images(folder, "train", row), read_images(folder, "t10k", row)};
}

// Prints an example's last line, and gives its exit status.
inline int report_accuracy(double accuracy, double least) {
  std::cout << "test accuracy: " << std::fixed << std::setprecision(4) << accuracy << '\n';
  return accuracy >= least ? 0 : 1;
}

}  // namespace example
