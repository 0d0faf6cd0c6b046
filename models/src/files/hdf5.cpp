#include "files/hdf5.hpp"

#include <bit>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

#include "core/elements.hpp"
#include "core/memory.hpp"
#include "files/hdf5_driver.hpp"

namespace switchyard::detail {
namespace {

// Passes on the result of a library call, or throws the library's innermost message.
template <class Status>
Status checked(Status status) {
  if (status >= 0) return status;
  std::string reason;
  const H5E_walk2_t first = [](unsigned position, const H5E_error2_t* error, void* text) {
    if (position == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, first, &reason);
  fail("the HDF5 data is truncated or damaged ({})", reason);
}

class Handle {
 public:
  Handle() = default;
  explicit Handle(hid_t id) : id_(checked(id)) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, -1)) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle() {
    if (is_open()) H5Idec_ref(id_);
  }

  bool is_open() const { return id_ >= 0; }
  operator hid_t() const { return id_; }

 private:
  hid_t id_ = -1;
};

// Not every build of the library is thread-safe, and each prints its errors unless told otherwise.
class QuietAccess {
 public:
  QuietAccess() {
    H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }
  ~QuietAccess() { H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_); }
  QuietAccess(const QuietAccess&) = delete;
  QuietAccess& operator=(const QuietAccess&) = delete;

 private:
  static inline std::recursive_mutex mutex;
  std::scoped_lock<std::recursive_mutex> lock_{mutex};
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

hid_t native_type(DType dtype) {
  if (is_real(dtype)) return dtype == float32 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
  if (dtype == int64) return H5T_NATIVE_INT64;
  return dtype == int32 ? H5T_NATIVE_INT32 : H5T_NATIVE_UINT8;
}

void check_storage(hid_t dataset) {
  const Handle creation(H5Dget_create_plist(dataset));
  require(checked(H5Pget_layout(creation)) != H5D_VIRTUAL &&
              checked(H5Pget_external_count(creation)) == 0,
          "its values are in external storage, which is refused");
  require(checked(H5Pget_nfilters(creation)) == 0,
          "its values are compressed or filtered, which is not supported");
}

// Not open if nothing is there.
Handle open_child(hid_t parent, const std::string& name) {
  if (H5Iget_type(parent) != H5I_GROUP ||
      checked(H5Lexists(parent, name.c_str(), H5P_DEFAULT)) == 0)
    return {};
  H5L_info_t link;
  checked(H5Lget_info(parent, name.c_str(), &link, H5P_DEFAULT));
  require(link.type == H5L_TYPE_HARD, "\"{}\" is an external or soft link, which is refused", name);
  return Handle(H5Oopen(parent, name.c_str(), H5P_DEFAULT));
}

Dims shape_of(hid_t dataset) {
  const Handle space(H5Dget_space(dataset));
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  const int rank = checked(H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
  Dims shape;
  for (int axis = 0; axis < rank; ++axis) shape.push_back(static_cast<Index>(sizes[axis]));
  return shape;
}

void check_shape(const Dims& shape, const Array& target) {
  require(shape == Dims(target.shape()), "the file has shape {}, but the model needs {}", shape,
          target.shape());
}

// HDF5 has no such type, so Keras writes pairs of bytes, and an attribute that names them.
bool holds_bfloat16(hid_t dataset, hid_t type) {
  return H5Tget_class(type) == H5T_OPAQUE && H5Tget_size(type) == 2 &&
         checked(H5Aexists(dataset, "dtype")) > 0;
}

void check_fit(hid_t dataset, const Array& target) {
  check_shape(shape_of(dataset), target);
  const Handle type(H5Dget_type(dataset));
  const H5T_class_t kind = H5Tget_class(type);
  const std::size_t width = H5Tget_size(type);
  // Integers for a float32 weight would be quantized values.
  const bool suits = kind == H5T_FLOAT ? is_real(target.dtype())
                     : kind == H5T_INTEGER
                         ? target.dtype() != float32
                         : holds_bfloat16(dataset, type) && target.dtype() == float32;
  require(suits && width <= 8, "the file's element type does not suit {}", target.dtype());
  require(H5Dget_storage_size(dataset) >= target.size() * width, "its values were never written");
}

void read_values(hid_t dataset, hid_t memory_space, hid_t file_space, Array& target) {
  if (target.size() == 0) return;
  if (const Handle type(H5Dget_type(dataset)); holds_bfloat16(dataset, type)) {
    std::vector<std::uint16_t> halves(target.size());
    checked(H5Dread(dataset, type, memory_space, file_space, H5P_DEFAULT, halves.data()));
    std::ranges::transform(halves, target.mutable_values<float>().begin(),
                           [](std::uint32_t half) { return std::bit_cast<float>(half << 16); });
    return;
  }
  checked(H5Dread(dataset, native_type(target.dtype()), memory_space, file_space, H5P_DEFAULT,
                  target.mutable_data()));
  if (target.dtype() == boolean) check_exact(target.data(), uint8, boolean, target.size());
}

// Reads the block at `start` with the sides `sizes`, in halves if it is large, and keeps nothing.
void try_block(hid_t dataset, DType dtype, std::vector<hsize_t> start, const Dims& sizes) {
  if (sizes.size() * bytes_of(dtype) > part_bytes) {
    int axis = 0;
    while (sizes[axis] == 1) ++axis;
    Dims half = sizes;
    half[axis] /= 2;
    try_block(dataset, dtype, start, half);
    start[axis] += half[axis];
    half[axis] = sizes[axis] - half[axis];
    return try_block(dataset, dtype, start, half);
  }
  const std::vector<hsize_t> counts(sizes.begin(), sizes.end());
  const Handle space(H5Dget_space(dataset));
  if (sizes.rank() > 0 && sizes.size() > 0) {
    checked(
        H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, counts.data(), nullptr));
  }
  Array block = Array::zeros(sizes.to_shape(), dtype);
  read_values(dataset, Handle(H5Screate_simple(sizes.rank(), counts.data(), nullptr)), space,
              block);
}

}  // namespace

class Hdf5File {
 public:
  // A new file if `writable`, which is then the same as `bytes`.
  explicit Hdf5File(SharedBytes bytes, Patchwork* writable = nullptr) : bytes_(std::move(bytes)) {
    const Handle access(H5Pcreate(H5P_FILE_ACCESS));
    const Hdf5Storage storage{bytes_.get(), writable};
    checked(H5Pset_driver(access, driver_, &storage));
    constexpr const char* name = "/dev/null/weights";  // Never opened.
    handle_ = Handle(writable != nullptr ? H5Fcreate(name, H5F_ACC_TRUNC, H5P_DEFAULT, access)
                                         : H5Fopen(name, H5F_ACC_RDONLY, access));
  }

  hid_t id() const { return handle_; }

  // Nothing if nothing is there. The object stays open until the next call.
  std::optional<hid_t> find(std::string_view path) {
    if (trail_.empty()) trail_.emplace_back("", Handle(H5Oopen(handle_, "/", H5P_DEFAULT)));
    std::size_t depth = 0;
    while (!path.empty()) {
      const std::string name(path.substr(0, path.find('/')));
      path.remove_prefix(std::min(name.size() + 1, path.size()));
      if (name.empty()) continue;
      ++depth;
      if (depth < trail_.size() && trail_[depth].first == name) continue;
      trail_.resize(depth);
      Handle child = open_child(trail_.back().second, name);
      if (!child.is_open()) return std::nullopt;
      trail_.emplace_back(name, std::move(child));
    }
    return trail_[depth].second;
  }

  hid_t dataset(std::string_view path) {
    const std::optional<hid_t> object = find(path);
    require(object && H5Iget_type(*object) == H5I_DATASET, "there is no such dataset");
    check_storage(*object);
    return *object;
  }

 private:
  QuietAccess access_;
  SharedBytes bytes_;
  Handle driver_{register_hdf5_driver()};
  Handle handle_;
  // The objects along the last path, from the root. Opening one is slow, and paths that are asked
  // for in turn mostly share their start.
  std::vector<std::pair<std::string, Handle>> trail_;
};

struct Hdf5Reader::Shards {
  // The last first, since each restores the error printer that it found.
  ~Shards() {
    while (!files.empty()) files.pop_back();
  }

  std::deque<Hdf5File> files;
};

Hdf5Reader::Hdf5Reader(SharedBytes bytes) : shards_(std::make_shared<Shards>()) {
  add_shard(std::move(bytes));
}

void Hdf5Reader::add_shard(SharedBytes bytes) {
  require(recognises(*bytes), "the weights are not HDF5 data");
  bytes_ += bytes->size();
  shards_->files.emplace_back(std::move(bytes));
}

void Hdf5Reader::replace(const std::string& path, Array values) {
  replacements_[path] = std::move(values);
}

// The last one if none has it.
Hdf5File& Hdf5Reader::holder_of(const std::string& path) const {
  std::deque<Hdf5File>& files = shards_->files;
  return *std::find_if(files.begin(), files.end() - 1,
                       [&](Hdf5File& file) { return file.find(path).has_value(); });
}

const Array* Hdf5Reader::replacement_for(const std::string& path, const Array& target) const {
  const auto found = replacements_.find(path);
  if (found == replacements_.end()) return nullptr;
  check_shape(Dims(found->second.shape()), target);
  require(target.dtype() == float32, "the file's element type does not suit {}", target.dtype());
  return &found->second;
}

bool Hdf5Reader::has(const std::string& path) const {
  return holder_of(path).find(path).has_value();
}

std::vector<std::string> Hdf5Reader::list(const std::string& path) const {
  std::vector<std::string> names;
  const H5L_iterate_t collect = [](hid_t, const char* name, const H5L_info_t*, void* found) {
    static_cast<std::vector<std::string>*>(found)->emplace_back(name);
    return 0;
  };
  for (Hdf5File& file : shards_->files) {
    const std::optional<hid_t> group = file.find(path);
    if (group && H5Iget_type(*group) == H5I_GROUP)
      checked(H5Literate(*group, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, collect, &names));
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

Dims Hdf5Reader::shape(const std::string& path) const {
  if (replacements_.contains(path)) return Dims(replacements_.at(path).shape());
  return in_context(path, [&] { return shape_of(holder_of(path).dataset(path)); });
}

void Hdf5Reader::read(const std::string& path, Array& target) const {
  in_context(path, [&] {
    if (const Array* values = replacement_for(path, target)) {
      std::ranges::copy(values->values<float>(), target.mutable_values<float>().begin());
      return;
    }
    const hid_t dataset = holder_of(path).dataset(path);
    check_fit(dataset, target);
    if (target.size() > 0)
      ask_for_pages_now(target.mutable_data(), target.size() * bytes_of(target.dtype()));
    read_values(dataset, H5S_ALL, H5S_ALL, target);
  });
}

void Hdf5Reader::rehearse_read(const std::string& path, const Array& target) const {
  in_context(path, [&] {
    if (replacement_for(path, target) != nullptr) return;
    const hid_t dataset = holder_of(path).dataset(path);
    check_fit(dataset, target);
    const Dims shape(target.shape());
    try_block(dataset, target.dtype(), std::vector<hsize_t>(shape.rank()), shape);
  });
}

std::vector<std::string> Hdf5Reader::texts(const std::string& path,
                                           const std::string& attribute) const {
  const std::optional<hid_t> object = holder_of(path).find(path);
  if (!object || checked(H5Aexists(*object, attribute.c_str())) == 0) return {};
  const Handle handle(H5Aopen(*object, attribute.c_str(), H5P_DEFAULT));
  const Index count = checked(H5Sget_simple_extent_npoints(Handle(H5Aget_space(handle))));
  if (count == 0) return {};
  const Handle type(H5Aget_type(handle));
  const auto width = static_cast<Index>(H5Tget_size(type));
  require(H5Tget_class(type) == H5T_STRING && width > 0 && count <= bytes_ / width,
          "the attribute {} is not text", attribute);
  std::vector<std::string> texts;
  if (checked(H5Tis_variable_str(type)) != 0) {
    std::vector<char*> pointers(count);
    checked(H5Aread(handle, type, static_cast<void*>(pointers.data())));
    for (char* pointer : pointers) {
      texts.emplace_back(pointer != nullptr ? pointer : "");
      H5free_memory(pointer);
    }
    return texts;
  }
  std::string padded(count * width, '\0');
  checked(H5Aread(handle, type, padded.data()));
  for (Index i = 0; i < count; ++i) {
    const std::string_view text = std::string_view(padded).substr(i * width, width);
    texts.emplace_back(text.substr(0, text.find('\0')));
  }
  return texts;
}

Hdf5Writer::Hdf5Writer()
    : contents_(std::make_shared<Patchwork>()),
      file_(std::make_shared<Hdf5File>(contents_, contents_.get())) {}

void Hdf5Writer::write(const std::string& path, const Array& values) {
  const Dims shape(values.shape());
  const std::vector<hsize_t> sizes(shape.begin(), shape.end());
  const Handle space(H5Screate_simple(shape.rank(), sizes.data(), nullptr));
  const Handle links(H5Pcreate(H5P_LINK_CREATE));
  checked(H5Pset_create_intermediate_group(links, 1));
  const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  checked(H5Pset_obj_track_times(creation, false));
  // The library only sets their place aside.
  checked(H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY));
  checked(H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER));
  const Handle dataset(H5Dcreate2(file_->id(), path.c_str(), native_type(values.dtype()), space,
                                  links, creation, H5P_DEFAULT));
  if (values.size() > 0)
    contents_->place(checked(static_cast<Index>(H5Dget_offset(dataset))), values);
}

void Hdf5Writer::set_text(const std::string& path, const char* attribute, const std::string& text) {
  const Handle type(H5Tcopy(H5T_C_S1));
  checked(H5Tset_size(type, H5T_VARIABLE));
  checked(H5Tset_cset(type, H5T_CSET_UTF8));
  const Handle handle(H5Acreate_by_name(file_->id(), path.c_str(), attribute, type,
                                        Handle(H5Screate(H5S_SCALAR)), H5P_DEFAULT, H5P_DEFAULT,
                                        H5P_DEFAULT));
  const char* pointer = text.c_str();
  checked(H5Awrite(handle, type, static_cast<const void*>(&pointer)));
}

SharedBytes Hdf5Writer::finish() {
  checked(H5Fflush(file_->id(), H5F_SCOPE_GLOBAL));
  file_.reset();
  return contents_;
}

}  // namespace switchyard::detail
