#include "analysis/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "text/utf8_stream.h"

namespace longskim {
namespace {

constexpr const char* kReportStyle = R"(
body { font: 15px system-ui, sans-serif; max-width: 66em; margin: 2em auto; padding: 0 1em }
h2 { font-size: 1.1em; margin-top: 2em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: .2em .8em; border-bottom: 1px solid #8884; text-align: left }
.right { text-align: right }
figure { display: inline-block; vertical-align: top; margin: 2em 1em 0 0 }
svg text { font-size: 12px }
)";

constexpr std::array kLineColours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00",
                                     "#56b4e9", "#000000", "#888888", "#6a3d9a", "#b15928"};

std::string as_html_text(std::string_view text) {
  std::string html;
  for (const char c : valid_text(text)) {
    html += c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : std::string(1, c);
  }
  return html;
}

bool is_right_aligned(const ReportTable& table, size_t column) {
  return table.alignment[std::min(column, table.alignment.size() - 1)] == '>';
}

size_t characters_in(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string table_as_text(const ReportTable& table) {
  std::vector<size_t> widths(table.rows[0].size());
  for (const auto& row : table.rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], characters_in(row[i]));
  }
  std::string text = "\n" + table.title + "\n";
  for (const auto& row : table.rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - characters_in(row[i]), ' ');
      line += "  " + (is_right_aligned(table, i) ? padding + row[i] : row[i] + padding);
    }
    text += line.erase(line.find_last_not_of(' ') + 1) + "\n";
  }
  for (const std::string& remark : table.remarks) text += "  " + remark + "\n";
  return text;
}

std::string heat_style(const ReportTable& table, size_t row, size_t column) {
  const auto cell = table.heat.find({row, column});
  if (cell == table.heat.end()) return "";
  return fmt::format(R"x( style="background: hsl({} 75% {:.0f}%)")x", cell->second < 0.5 ? 15 : 205,
                     100 - 60 * std::fabs(cell->second - 0.5));
}

std::string table_as_html(const ReportTable& table) {
  std::string html = fmt::format("<h2>{}</h2>\n<table>\n", as_html_text(table.title));
  for (const auto& row : table.rows) {
    html += "<tr>";
    for (size_t i = 0; i < row.size(); ++i) {
      html += fmt::format("<{0}{1}{2}>{3}</{0}>", &row == &table.rows[0] ? "th" : "td",
                          is_right_aligned(table, i) ? " class=right" : "",
                          heat_style(table, &row - table.rows.data(), i), as_html_text(row[i]));
    }
    html += "</tr>\n";
  }
  html += "</table>\n";
  for (const std::string& remark : table.remarks) html += "<p>" + as_html_text(remark) + "</p>\n";
  return html;
}

// The last two are HTML already.
std::string figure_as_html(const std::string& title, int height, const std::string& svg,
                           const std::string& legend) {
  return fmt::format(
      "<figure><b>{}</b><br><svg width=480 height={}>{}</svg>"
      "<figcaption style=\"width: 480px\">{}</figcaption></figure>\n",
      as_html_text(title), height, svg, legend);
}

// From one whole power of `base` to another.
struct LogAxis {
  void include(double value) {
    first = std::min<int>(first, std::floor(power_of(value) + 1e-9));
    last = std::max<int>({last, first + 1, static_cast<int>(std::ceil(power_of(value) - 1e-9))});
  }
  double power_of(double value) const { return std::log(value) / std::log(base); }
  double pixel(double power) const {
    return start + (end - start) * (power - first) / (last - first);
  }

  double base, start, end;
  int first = 1000, last = -1000;
};

std::string plot_as_html(const ReportPlot& plot) {
  LogAxis x{4, 56, 456};
  LogAxis y{10, 250, 10};
  for (const ReportPlot::Line& line : plot.lines) {
    for (const auto& [depth, value] : line.points) {
      x.include(depth);
      y.include(value);
    }
  }
  std::string svg;
  for (int power = y.first; power <= y.last; ++power) {
    svg += fmt::format(
        R"(<path d="M{} {:.1f}H{}" stroke="#8884"/><text x="50" y="{:.1f}" text-anchor="end">{:g}</text>)",
        x.start, y.pixel(power), x.end, y.pixel(power) + 4, std::pow(10, power));
  }
  for (int power = x.first; power <= x.last; ++power) {
    svg += fmt::format(R"(<text x="{:.1f}" y="268" text-anchor="middle">{}{}</text>)",
                       x.pixel(power), 1 << (2 * (power % 5)), std::array{"", "K", "M"}[power / 5]);
  }
  std::string legend;
  for (size_t i = 0; const ReportPlot::Line& line : plot.lines) {
    const char* colour = kLineColours[i++ % kLineColours.size()];
    std::string points;
    for (const auto& [depth, value] : line.points) {
      const double across = x.pixel(x.power_of(depth)), down = y.pixel(y.power_of(value));
      points += fmt::format("{:.1f},{:.1f} ", across, down);
      svg +=
          fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" fill="{}"/>)", across, down, colour);
    }
    svg += fmt::format(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="2"/>)",
                       points, colour);
    legend += fmt::format(R"(<div style="color: {}">● {}</div>)", colour, as_html_text(line.name));
  }
  return figure_as_html(plot.title, 276, svg, legend);
}

std::string bars_as_html(const ReportBars& chart) {
  constexpr double kLeft = 150, kLength = 280;
  constexpr int kPitch = 20;
  const auto total = [](const ReportBars::Bar& bar) {
    return std::accumulate(bar.parts.begin(), bar.parts.end(), 0.0);
  };
  const double longest = total(std::ranges::max(chart.bars, {}, total));
  std::string svg, legend;
  int top = 4;
  for (const ReportBars::Bar& bar : chart.bars) {
    double left = kLeft;
    for (size_t i = 0; i < bar.parts.size(); ++i) {
      const double width = kLength * bar.parts[i] / longest;
      svg += fmt::format(R"(<rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" fill="{}"/>)", left,
                         top, width, kPitch - 4, kLineColours[i % kLineColours.size()]);
      left += width;
    }
    svg += fmt::format(
        R"(<text x="{0}" y="{1}" text-anchor="end">{2}</text><text x="{3:.1f}" y="{1}">{4:.4g}</text>)",
        kLeft - 6, top + 12, as_html_text(bar.name), left + 4, total(bar));
    top += kPitch;
  }
  for (size_t i = 0; i < chart.part_names.size(); ++i) {
    legend += fmt::format(R"(<span style="color: {}">■&nbsp;{}</span> )",
                          kLineColours[i % kLineColours.size()], as_html_text(chart.part_names[i]));
  }
  return figure_as_html(chart.title, top, svg, legend);
}

std::string strip_as_html(const ReportStrip& strip) {
  constexpr double kLeft = 64, kLength = 640;
  constexpr int kBandHeight = 16;
  std::string svg;
  int top = 6;
  for (const ReportStrip::Band& band : strip.bands) {
    svg += fmt::format(R"(<text y="{0}">{1}</text><text x="{2}" y="{0}">{3}</text>)"
                       R"(<rect x="{4}" y="{5}" width="{6}" height="{7}" fill="#8882"/>)",
                       top + 12, as_html_text(band.name), kLeft + kLength + 8,
                       as_html_text(band.remark), kLeft, top, kLength, kBandHeight - 1);
    const double width = kLength / band.shades.size();
    for (size_t i = 0; i < band.shades.size(); ++i) {
      if (band.shades[i] == 0) continue;
      svg += fmt::format(
          R"(<rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" fill="{}" opacity="{:.2f}"/>)",
          kLeft + i * width, top, width, kBandHeight - 1, kLineColours[0], band.shades[i]);
    }
    top += kBandHeight;
  }
  for (const double mark : strip.marks) {
    svg += fmt::format(R"(<path d="M{:.1f} 0V{}" stroke="{}" stroke-width="2"/>)",
                       kLeft + mark * kLength, top + 5, kLineColours[1]);
  }
  return fmt::format(
      "<figure><figcaption>{}</figcaption><svg width=980 height={}>{}</svg></figure>\n",
      as_html_text(strip.title), top + 6, svg);
}

}  // namespace

std::string Report::text() const {
  std::string text = title + "\n";
  for (const ReportTable& table : tables) text += table_as_text(table);
  return text;
}

std::string Report::html() const {
  std::string html = fmt::format(
      "<!doctype html>\n<meta charset=utf-8>\n"
      "<title>{0}</title>\n<style>{1}</style>\n<h1>{0}</h1>\n",
      as_html_text(title), kReportStyle);
  for (const ReportTable& table : tables) {
    html += table_as_html(table);
    if (&table != &tables[0]) continue;
    for (const ReportPlot& plot : plots) html += plot_as_html(plot);
    for (const ReportBars& chart : bars) html += bars_as_html(chart);
  }
  if (!strips.empty()) html += fmt::format("<h2>{}</h2>\n", as_html_text(strips_title));
  for (const ReportStrip& strip : strips) html += strip_as_html(strip);
  return html;
}

}  // namespace longskim
