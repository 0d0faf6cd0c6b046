#include "passes/homes.hpp"

#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "ops/internal.hpp"
#include "ops/switch/switch.hpp"

namespace switchyard::detail {
namespace {

constexpr Home outside{Home::function};

class HomeFinder {
 public:
  HomeFinder(const Ordering& ordering, Sinking sinking)
      : ordering_(ordering),
        sinking_(sinking),
        makers_(ordering.tensor_count(), -1),
        barred_(ordering.size()) {
    for (std::size_t i = 0; i < ordering.size(); ++i) {
      std::fill_n(makers_.begin() + ordering.first_output(i), node_at(i).types.size(),
                  static_cast<int>(i));
    }
  }

  std::vector<Home> find() {
    do {
      homes_.assign(ordering_.size(), {});
      for (const int result : ordering_.results()) note_use(result, outside);
      for (std::size_t i = ordering_.size(); i-- > 0;) settle(i);
    } while (bar_stranded_nodes());
    return homes_;
  }

 private:
  const Node& node_at(std::size_t position) const { return *ordering_.nodes()[position]; }

  // The symbol of the rows that a home's switch splits, if it does.
  std::optional<Index> rows_of(const Home& home) const {
    if (!home.is_branch() || !switch_spec(node_at(home.owner)).per_row) return std::nullopt;
    return dims_of(node_at(home.owner).inputs[0])[0];
  }

  // A branch cannot gather the rows of a tensor that has merged them with other axes, nor learn how
  // many of them are its own. It can only make that tensor itself.
  static bool is_regrouped(const Type& type, Index rows) {
    return !is_merged(rows) && (type.symbol == merged(rows) ||
                                (type.shape.rank() > 0 && type.shape[0] == merged(rows)));
  }

  void note_use(int tensor, const Home& home) {
    if (makers_[tensor] < 0) return;
    Home& own = homes_[makers_[tensor]];
    own = own == Home{} || own == home ? home : outside;
  }

  // A count of rows that is read as a value stays what it was outside.
  void note_read(const Tensor& input, int tensor, const Home& home) {
    note_use(tensor, rows_of(home) && is_row_count(input) ? outside : home);
  }

  bool may_move(const Node& node, const Home& home) const {
    if (is_global(node) || has_op_with(is_pinned, node)) return false;
    if (sinking_ == Sinking::no_conditionals && !node.bodies.empty()) return false;
    const std::optional<Index> rows = rows_of(home);
    if (!rows) return true;
    if (sinking_ == Sinking::keeping_every_draw && !node.bodies.empty() &&
        has_op_with(is_random, node))
      return false;
    return node.is(dim_op) && is_regrouped(node.types[0], *rows)
               ? is_regrouped(type_of(node.inputs[0]), *rows)
               : runs_on_some_rows(node, *rows);
  }

  void settle(std::size_t position) {
    const Node& node = node_at(position);
    const std::span<const int> inputs = ordering_.inputs(position);
    Home& home = homes_[position];
    if (home == Home{}) return;
    if (home.is_branch() && (barred_[position] || !may_move(node, home))) home = outside;
    if (home == outside && node.is(switch_op)) {
      note_use(inputs[0], outside);
      for (int k = 0; k < std::ssize(node.bodies); ++k) {
        for (const Link& source : node.bodies[k].sources)
          note_read(node.inputs[source.place], inputs[source.place],
                    {static_cast<int>(position), k});
      }
      return;
    }
    const std::optional<Index> rows = rows_of(home);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (rows && takes_count_of(*rows, node, i)) continue;
      if (rows && takes_count_of(merged(*rows), node, i)) {
        note_use(inputs[i], home);
      } else {
        note_read(node.inputs[i], inputs[i], home);
      }
    }
  }

  // Bars the nodes that would need regrouped rows from outside their branch. False if there is
  // none.
  bool bar_stranded_nodes() {
    bool found = false;
    for (std::size_t position = 0; position < ordering_.size(); ++position) {
      const Node& node = node_at(position);
      const std::optional<Index> rows = rows_of(homes_[position]);
      for (std::size_t i = 0; rows && i < node.inputs.size(); ++i) {
        const Tensor& input = node.inputs[i];
        const int maker = makers_[ordering_.inputs(position)[i]];
        const bool is_plain_number = is_row_count(input) && std::cmp_less(i, node.op->first_extent);
        if (is_plain_number || !is_regrouped(type_of(input), *rows)) continue;
        if (maker < 0 || barred_[maker] || homes_[maker] != homes_[position])
          found = barred_[position] = true;
      }
    }
    return found;
  }

  const Ordering& ordering_;
  Sinking sinking_;
  std::vector<int> makers_;  // For each tensor: the position of its node, or -1.
  std::vector<bool> barred_;
  std::vector<Home> homes_;
};

}  // namespace

std::vector<Home> find_homes(const Ordering& ordering, Sinking sinking) {
  return HomeFinder(ordering, sinking).find();
}

bool takes_count_of(Index rows, const Node& node, std::size_t input) {
  return std::cmp_greater_equal(input, node.op->first_extent) &&
         type_of(node.inputs[input]).symbol == rows;
}

}  // namespace switchyard::detail
