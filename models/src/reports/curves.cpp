#include <cmath>
#include <limits>
#include <switchyard/plot.hpp>

#include "core/dims.hpp"
#include "io/files.hpp"
#include "reports/markup.hpp"

namespace switchyard {
namespace {

using namespace detail;
using Curve = std::vector<double>;

constexpr int panel_width = 560;
constexpr int panel_height = 260;

// One figure's axes and curves.
class Panel {
 public:
  Panel(const Curve& training, const Curve& validation)
      : epochs_(std::max<Index>({std::ssize(training), std::ssize(validation), 1})) {
    for (const Curve* curve : {&training, &validation}) {
      for (const double value : *curve) {
        if (!std::isfinite(value)) continue;
        low_ = std::min(low_, value);
        high_ = std::max(high_, value);
      }
    }
    if (low_ > high_) low_ = high_ = 0;
    const double margin = high_ > low_ ? (high_ - low_) / 20 : std::max(std::abs(high_) / 20, 1e-3);
    low_ -= margin;
    high_ += margin;
  }

  std::string axes(const std::string& title) const {
    std::string svg = fmt::format(
        "<text x='{}' y='24' font-size='15' font-weight='bold'>{}</text>\n", left, xml_text(title));
    for (int tick = 0; tick <= 4; ++tick) {
      const double value = low_ + (high_ - low_) * tick / 4;
      svg += fmt::format(
          "<path d='M{} {:.1f}H{}' stroke='#dddddd'/><text x='{}' y='{:.1f}' "
          "text-anchor='end'>{:.3g}</text>\n",
          left, y(value), right, left - 6, y(value) + 4, value);
    }
    for (Index epoch = 1; epoch <= epochs_; epoch += ceil_div(epochs_, 10)) {
      svg += fmt::format("<text x='{:.1f}' y='{}' text-anchor='middle'>{}</text>\n",
                         x(static_cast<double>(epoch)), bottom + 16, epoch);
    }
    return svg +
           fmt::format("<text x='{}' y='{}' text-anchor='end'>epoch</text>\n", right, bottom + 32);
  }

  std::string curve(const Curve& values, const char* label, const char* color,
                    int label_end) const {
    if (values.empty()) return {};
    // With a validation_freq, a curve has a value for every few epochs.
    const Index period = epochs_ / std::ssize(values);
    std::string points, dots;
    for (Index i = 0; i < std::ssize(values); ++i) {
      if (!std::isfinite(values[i])) continue;
      const double across = x(static_cast<double>((i + 1) * period));
      points += fmt::format("{:.1f},{:.1f} ", across, y(values[i]));
      dots += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='2'/>", across, y(values[i]));
    }
    return fmt::format(
        "<g fill='{0}'><polyline points='{1}' fill='none' stroke='{0}' stroke-width='2'/>{2}<text "
        "x='{3}' y='24' text-anchor='end'>{4}</text></g>\n",
        color, points, dots, label_end, label);
  }

  static constexpr int left = 70, right = panel_width - 20, top = 40, bottom = panel_height - 44;

 private:
  double x(double epoch) const {
    return left +
           (right - left) * (epoch - 1) / static_cast<double>(std::max<Index>(epochs_ - 1, 1));
  }
  double y(double value) const { return bottom - (bottom - top) * (value - low_) / (high_ - low_); }

  Index epochs_;
  double low_ = std::numeric_limits<double>::infinity();
  double high_ = -low_;
};

}  // namespace

void plot_history(const History& history, const std::filesystem::path& path) {
  require(!history.empty(), "plot_history: the history is empty");
  std::string panels;
  int height = 0;
  for (const auto& [name, training] : history) {
    if (name.starts_with("val_") && history.contains(name.substr(4))) continue;
    const Curve validation = history.contains("val_" + name) ? history.at("val_" + name) : Curve();
    const Panel panel(training, validation);
    panels += fmt::format("<g transform='translate(0 {})'>\n{}{}{}</g>\n", height, panel.axes(name),
                          panel.curve(training, "training", "#1f6fb2", Panel::right - 70),
                          panel.curve(validation, "validation", "#d9730d", Panel::right));
    height += panel_height;
  }
  write_file(path, fmt::format("<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' "
                               "font-family='sans-serif' font-size='12'>\n"
                               "<rect width='100%' height='100%' fill='white'/>\n{}</svg>\n",
                               panel_width, height, panels));
}

}  // namespace switchyard
