#include "models/saved_files.hpp"

#include "files/archive.hpp"
#include "files/hdf5.hpp"
#include "files/json.hpp"

namespace switchyard::tests {

Array wave(const Shape& shape) {
  std::vector<float> values;
  for (int i = 0; i < shape.size(); ++i)
    values.push_back(static_cast<float>(std::sin(0.7 * i + 1)));
  return floats(values, shape);
}

std::string saved_bytes(const Model& model) {
  const TemporaryFolder folder;
  model.save(folder / "model.keras");
  return read_text(folder / "model.keras");
}

Model from_bytes(const std::string& bytes, const LoadOptions& options) {
  return load_model(std::as_bytes(std::span(bytes)), options);
}

std::string member_of(const std::string& archive, const char* name) {
  const auto bytes = detail::Archive(detail::borrowed_bytes(archive)).open(name, 1 << 30, "");
  return bytes ? bytes->part(0, bytes->size()) : "";
}

std::size_t stored_constants(const std::string& archive) {
  const std::string image = member_of(archive, "model.weights.h5");
  return detail::Hdf5Reader(detail::borrowed_bytes(image)).list("switchyard/constants").size();
}

std::string with_member(const std::string& archive, const char* name, const std::string& content) {
  std::vector<detail::ArchiveMember> members;
  for (const char* member :
       {"metadata.json", "switchyard.json", "config.json", "model.weights.h5"}) {
    const std::string bytes =
        std::string_view(member) == name ? content : member_of(archive, member);
    if (!bytes.empty()) members.push_back({member, detail::owned_bytes(bytes)});
  }
  std::string result;
  detail::write_archive(members, [&](detail::Index offset, std::string_view bytes) {
    result.replace(offset, bytes.size(), bytes);
  });
  return result;
}

std::string edited(const std::string& archive, const std::function<void(detail::Config&)>& edit,
                   const char* name) {
  detail::Config config = detail::parse_json(member_of(archive, name), {});
  edit(config);
  return with_member(archive, name, detail::to_json(config));
}

}  // namespace switchyard::tests
