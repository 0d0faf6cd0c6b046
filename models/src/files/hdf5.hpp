#pragma once
// HDF5 files in memory. Paths are names joined by slashes; the empty path is the root.

#include <memory>
#include <string>
#include <string_view>
#include <switchyard/array.hpp>
#include <vector>

#include "core/dims.hpp"

namespace switchyard::detail {

class Hdf5File;

// Refuses whatever would make the library open another file: links, external or virtual storage,
// and filters.
class Hdf5Reader {
 public:
  static bool recognises(std::string_view bytes) { return bytes.starts_with("\x89HDF\r\n\x1a\n"); }
  // `image` must outlive the reader.
  explicit Hdf5Reader(std::string_view image);

  Index bytes() const { return bytes_; }
  bool has(const std::string& path) const;
  // The names in a group. Empty for a dataset, or if nothing is there.
  std::vector<std::string> list(const std::string& path) const;
  Dims shape(const std::string& path) const;
  // Fills `target`, after checking that the dataset has its shape and was written.
  void read(const std::string& path, Array& target) const;
  // An attribute that is a string or a list of them. Empty if there is none.
  std::vector<std::string> texts(const std::string& path, const std::string& attribute) const;

 private:
  std::shared_ptr<Hdf5File> file_;
  Index bytes_;
};

class Hdf5Writer {
 public:
  Hdf5Writer();

  // Makes the groups on the way.
  void write(const std::string& path, const Array& values);
  void set_text(const std::string& path, const char* attribute, const std::string& text);
  std::string image() const;

 private:
  std::shared_ptr<Hdf5File> file_;
};

}  // namespace switchyard::detail
