#pragma once
// HDF5 files. Paths are names joined by slashes; the empty path is the root.

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <switchyard/array.hpp>
#include <vector>

#include "io/bytes.hpp"

namespace switchyard::detail {

class Hdf5File;
class Patchwork;

// Refuses whatever would make the library open another file: links, external or virtual storage,
// and filters.
class Hdf5Reader {
 public:
  static bool recognises(const Bytes& bytes) { return bytes.starts_with("\x89HDF\r\n\x1a\n"); }
  explicit Hdf5Reader(SharedBytes bytes);

  // Makes the groups and datasets of another file a part of this one.
  void add_shard(SharedBytes bytes);
  // Lets float32 `values` stand for the dataset at `path`, whether or not there is one.
  void replace(const std::string& path, Array values);
  bool has_replacements() const { return !replacements_.empty(); }

  Index bytes() const { return bytes_; }
  bool has(const std::string& path) const;
  // The names in a group. Empty for a dataset, or if nothing is there.
  std::vector<std::string> list(const std::string& path) const;
  Dims shape(const std::string& path) const;
  // Fills `target`, after checking that the dataset has its shape and was written.
  void read(const std::string& path, Array& target) const;
  // Throws wherever `read` would. Takes little memory, and leaves `target` alone.
  void rehearse_read(const std::string& path, const Array& target) const;
  // An attribute that is a string or a list of them. Empty if there is none.
  std::vector<std::string> texts(const std::string& path, const std::string& attribute) const;

 private:
  struct Shards;

  Hdf5File& holder_of(const std::string& path) const;
  const Array* replacement_for(const std::string& path, const Array& target) const;

  std::shared_ptr<Shards> shards_;
  std::map<std::string, Array> replacements_;
  Index bytes_ = 0;
};

class Hdf5Writer {
 public:
  Hdf5Writer();

  // Makes the groups on the way. `values` are shared, not copied, so they must stay as they are.
  void write(const std::string& path, const Array& values);
  void set_text(const std::string& path, const char* attribute, const std::string& text);
  // Closes the file.
  SharedBytes finish();

 private:
  std::shared_ptr<Patchwork> contents_;
  std::shared_ptr<Hdf5File> file_;
};

}  // namespace switchyard::detail
