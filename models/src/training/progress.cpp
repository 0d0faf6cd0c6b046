#include "training/progress.hpp"

#include <unistd.h>

#include <cmath>
#include <iostream>

namespace switchyard::detail {
namespace {

constexpr std::string_view erase_line = "\r\033[K";

std::string figure(const std::string& name, double value) {
  const bool is_plain = value == 0 || (std::abs(value) >= 1e-3 && std::abs(value) < 1e6);
  return is_plain ? fmt::format(" - {}: {:.4f}", name, value)
                  : fmt::format(" - {}: {:.4e}", name, value);
}

}  // namespace

Progress::Progress(int verbose, const Cluster* cluster, std::string title, Index batches)
    : is_shown_(verbose > 0 && is_chief(cluster)),
      has_bar_(is_shown_ && verbose == 1 && cluster == nullptr && isatty(STDERR_FILENO) != 0),
      title_(std::move(title)),
      batches_(batches) {}

void Progress::update(Index done, const Totals& totals) {
  if (!has_bar_ || Clock::now() - drawn_ < std::chrono::milliseconds(100)) return;
  drawn_ = Clock::now();
  constexpr Index width = 20;
  const std::string bar =
      batches_ > 0
          ? fmt::format("/{} [{:<{}}]", batches_, std::string(width * done / batches_, '='), width)
          : "";
  // The loss alone, since a line that wraps cannot be erased.
  std::clog << fmt::format("{}{} - {}{}{}", erase_line, title_, done, bar,
                           figure("loss", totals.logs()["loss"]))
            << std::flush;
}

void Progress::finish(Index done, const Logs& logs) const {
  if (!is_shown_) return;
  const std::chrono::duration<double> elapsed = Clock::now() - start_;
  std::string line = fmt::format("{}{} - {} steps - {:.2f}s", has_bar_ ? erase_line : "", title_,
                                 done, elapsed.count());
  for (const bool is_validation : {false, true}) {
    for (const auto& [name, value] : logs) {
      if (name.starts_with("val_") == is_validation) line += figure(printable(name), value);
    }
  }
  std::clog << line + "\n";
}

}  // namespace switchyard::detail
