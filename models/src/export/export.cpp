// Model::export_to: one entry for each format.
#include "distributed/cluster.hpp"
#include "files/for_runtime.hpp"
#include "io/files.hpp"
#include "model/model_impl.hpp"
#include "onnx/onnx.hpp"

namespace switchyard {
namespace detail {
namespace {

struct ExportFormat {
  std::string_view extension;  // In lower case.
  void (*write)(const Model& model, const std::filesystem::path& path);
};

#ifdef SWITCHYARD_HAS_ONNX
void export_onnx(const Model& model, const std::filesystem::path& path) { write_onnx(model, path); }
#else
void export_onnx(const Model& /*model*/, const std::filesystem::path& /*path*/) {
  fail(
      "this switchyard was built without ONNX; install ONNX and protobuf (Debian's libonnx-dev and "
      "libprotobuf-dev) and build it again with SWITCHYARD_ONNX on");
}
#endif

constexpr std::array export_formats{ExportFormat{".safetensors", export_for_runtime},
                                    ExportFormat{".onnx", export_onnx}};

const ExportFormat& format_of(const std::filesystem::path& path) {
  const std::string extension = extension_of(path);
  std::vector<std::string> known;
  for (const ExportFormat& format : export_formats) {
    if (format.extension == extension) return format;
    known.emplace_back(format.extension);
  }
  fail("the name must end in {}, which chooses the format", join(known, " or "));
}

}  // namespace
}  // namespace detail

using namespace detail;

void Model::export_to(const std::filesystem::path& path) const {
  in_context("cannot export " + path.string(), [&] {
    const ExportFormat& format = format_of(path);
    if (is_chief()) format.write(*this, path);
  });
}

}  // namespace switchyard
