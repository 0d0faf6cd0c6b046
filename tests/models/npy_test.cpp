#include <switchyard/datasets.hpp>

#include "support/compression.hpp"
#include "support/support.hpp"

namespace switchyard::tests {
namespace {

using namespace std::string_literals;

std::string npy(const std::string& descr, const std::string& shape, const std::string& data,
                bool fortran = false, char version = 1) {
  const std::string header = "{'descr': " + descr +
                             ", 'fortran_order': " + (fortran ? "True" : "False") +
                             ", 'shape': " + shape + ", }\n";
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return "\x93NUMPY"s + version + '\0' + length + header + data;
}

Array read(const std::string& bytes) {
  const TemporaryFolder folder;
  write_text(folder / "a.npy", bytes);
  return read_npy(folder / "a.npy");
}

TEST(Npy, RoundTripsEveryDtypeAndRank) {
  const TemporaryFolder folder;
  for (const DType dtype : {boolean, uint8, int32, int64, float32, float64}) {
    for (const Shape& shape : {Shape{}, Shape{3}, Shape{0, 2}, Shape{2, 3, 4}}) {
      const Array array = labels(shape, 2).astype(dtype);
      write_npy(folder / "a.npy", array);
      const Array back = read_npy(folder / "a.npy");
      EXPECT_EQ(back.dtype(), dtype);
      EXPECT_TRUE(near(back, array, 0));
    }
  }
}

TEST(Npy, ReadsFortranOrderInEveryVersion) {
  for (const int version : {1, 2, 3}) {
    EXPECT_TRUE(near(read(npy("'|u1'", "(2, 3, 2)", {0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}, true,
                              static_cast<char>(version))),
                     ints({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, {2, 3, 2})));
  }
}

TEST(Npy, WidensAndSwapsBytes) {
  EXPECT_TRUE(near(read(npy("'>i2'", "(2L,)", "\x01\x02\xff\xfe")), ints({258, -2})));
  EXPECT_TRUE(near(read(npy("'|i1'", "(1,)", "\xff")), ints({-1})));
  EXPECT_TRUE(near(read(npy("'<u2'", "(1,)", "\xff\xff")), ints({65535})));
  EXPECT_TRUE(near(read(npy("'>f4'", "()", "\x3f\xc0\0\0"s)), 1.5F));
  EXPECT_EQ(read(npy("'<u4'", "()", "\xff\xff\xff\xff")).item<std::int64_t>(), 4294967295);
  EXPECT_EQ(values_of(read(npy("'>f2'", "(4,)", "\x3e\0\xfb\xff\0\x01\x7c\0"s))),
            (std::vector<double>{1.5, -65504, 0x1p-24, INFINITY}));
}

TEST(Npy, ReadsTextsInEitherOrderAndWritesThem) {
  const Array want = Array::from(std::vector<std::string>{"é", "a", "", "b"}, {2, 2});
  const Array got = read(npy("'>U1'", "(2, 2)", "\0\0\0\xe9\0\0\0\0\0\0\0a\0\0\0b"s, true));
  EXPECT_TRUE(got.holds_texts());
  EXPECT_EQ(got.shape(), want.shape());
  EXPECT_TRUE(std::ranges::equal(got.values<std::uint8_t>(), want.values<std::uint8_t>()));
  const TemporaryFolder folder;
  write_npy(folder / "a.npy", want);
  EXPECT_TRUE(read_text(folder / "a.npy")
                  .ends_with("\né"
                             "a\0\0\0b\0"s));
  EXPECT_EQ(read_npy(folder / "a.npy").shape(), want.shape());
  EXPECT_TRUE(read_npy(folder / "a.npy").holds_texts());
}

TEST(Npy, RefusesEveryTruncation) {
  const std::string whole = npy("'<i2'", "(2,)", "abcd");
  for (std::size_t size = 0; size < whole.size(); ++size)
    EXPECT_TRUE(refuses([&] { read(whole.substr(0, size)); }, {"a.npy"})) << size;
}

TEST(Npy, NamesWhatItCannotRead) {
  const std::vector<std::pair<std::string, std::string>> files{
      {npy("'<i2'", "(1,)", "abcd"), "more data"},
      {npy("'<f4'", "(100000000000,)", "abcd"), "cut short"},
      {npy("'<f4'", "(-1,)", ""), "shape"},
      {npy("'|O'", "(1,)", "x"), "Python objects"},
      {npy("'<U1'", "(1,)", "abcd"), "not Unicode"},
      {npy("'<U'", "(1,)", "abcd"), "damaged dtype"},
      {npy("'|S3'", "(2,)", "abcd"), "cut short"},
      {npy("'<c8'", "(1,)", "abcdabcd"), "complex"},
      {npy("[('a', '<f4')]", "(1,)", "abcd"), "named fields"},
      {npy("'<u8'", "()", std::string(8, '\xff')), "beyond int64"},
      {npy("'<f4'", "()", "abcd", false, 4), "version 4"},
      {"PK\x03\x04", "savez"}};
  for (const auto& file : files) EXPECT_TRUE(refuses([&] { read(file.first); }, {file.second}));
}

TEST(Npz, ReadsOnlyTheArrayThatIsAskedFor) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder / "a.npz";
  write_zip(path,
            {{"y.npy", npy("'|u1'", "(2,)", "\1\2")}, {"notes.npy", npy("'|O'", "(1,)", "x")}});
  EXPECT_EQ(list_npz(path), (std::vector<std::string>{"y", "notes"}));
  EXPECT_EQ(values_of(read_npz(path, "y")), (std::vector<double>{1, 2}));
  EXPECT_TRUE(refuses([&] { read_npz(path, "notes"); }, {"a.npz: notes.npy", "Python objects"}));
  EXPECT_TRUE(refuses([&] { read_npz(path, "x"); }, {"a.npz", "y, notes"}));
  const std::string whole = read_text(path);
  for (std::size_t size = 0; size < whole.size(); ++size) {
    write_text(path, whole.substr(0, size));
    EXPECT_TRUE(refuses([&] { read_npz(path, "y"); }, {"a.npz"})) << size;
  }
}

}  // namespace
}  // namespace switchyard::tests
