#include <sstream>
#include <switchyard/datasets.hpp>
#include <switchyard/plot.hpp>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

Model with_head_named(const std::string& head_name) {
  const Tensor x = Input({.shape = {400}, .name = "x"});
  const Tensor index = row_index();
  const SwitchCase heads(
      {{4, Dense(2, {.name = head_name})}},
      {.default_branch = Dense(2, {.trainable = false, .name = "rest"}), .name = "heads"});
  return {{x, index}, heads(index, Dense(3, {.name = "trunk"})(x)), {.name = "net"}};
}

TEST(Summary, ShowsBranches) {
  std::ostringstream text;
  with_head_named("four").summary(text);
  EXPECT_EQ(text.str(), R"(Model "net"
Layer (type)         Output shape   Params
------------------------------------------
x (Input)            (None, 400)
route (Input)        (None,)
trunk (Dense)        (None, 3)       1,203
heads (SwitchCase)   (None, 2)          16
  branch 4
    four (Dense)     (None, 2)           8
  branch default
    rest (Dense)     (None, 2)           8
------------------------------------------
Total params: 1,219 (1,211 trainable)
)");
}

TEST(Plots, GiveEachBranchAClusterAndKeepNamesAsText) {
  const std::string name = "<b>\"a\",&\\N";
  const std::string dot = model_to_dot(with_head_named(name));
  EXPECT_NE(dot.find("subgraph cluster_1 {\nlabel=<branch 4>"), std::string::npos);
  EXPECT_NE(dot.find("subgraph cluster_2 {\nlabel=<branch default>"), std::string::npos);
  EXPECT_NE(dot.find("&#60;b&#62;&#34;a&#34;,&#38;\\\\N (Dense)"), std::string::npos);

  const TemporaryFolder folder;
  plot_history({{name, {3, std::nan(""), 1}}, {"val_" + name, {2}}}, folder / "curves.svg");
  const std::string svg = read_text(folder / "curves.svg");
  EXPECT_NE(svg.find(">&#60;b&#62;&#34;a&#34;,&#38;\\N<"), std::string::npos);
  EXPECT_NE(svg.find("points='70.0,48.0 540.0,208.0 '"), std::string::npos);
  EXPECT_NE(svg.find("points='540.0,128.0 '"), std::string::npos);
}

TEST(Idx, ReadsBigEndianValuesAndNamesDamage) {
  using namespace std::string_literals;
  const TemporaryFolder folder;
  const auto read = [&](const std::string& bytes) {
    write_text(folder / "data.idx", bytes);
    return read_idx(folder / "data.idx");
  };
  const std::string good = "\0\0\x0B\2\0\0\0\1\0\0\0\2\1\0\xFF\xFE"s;
  EXPECT_TRUE(near(read(good), ints({256, -2}, {1, 2})));
  EXPECT_TRUE(refuses([&] { read(good.substr(0, 15)); }, {"data.idx", "cut short"}));
  EXPECT_TRUE(refuses([&] { read(good + "x"); }, {"more data"}));
  EXPECT_TRUE(refuses([&] { read("\0\0\x08\1\x7F\xFF\xFF\xFF"s); }, {"cut short"}));
  EXPECT_TRUE(refuses([&] { read("a,b\n1,2\n"); }, {"not an IDX file"}));
  EXPECT_TRUE(refuses([&] { read("\x1F\x8B\x08\0\0\0\0\0\0\3\x63\x60"s); }, {"damaged"}));
  EXPECT_TRUE(refuses([&] { read_idx(folder / "missing"); }, {"missing", "No such file"}));
}

}  // namespace
}  // namespace switchyard::tests
