// Tables and plots, for a terminal or as one HTML page that needs nothing else.
#pragma once

#include <string>
#include <vector>

namespace longskim {

// The first row is the header. Every cell is plain text.
struct ReportTable {
  std::string title;
  std::string alignment;  // '<' or '>' for each column; the last goes for the rest
  std::vector<std::vector<std::string>> rows;
  std::vector<std::string> remarks;
};

// Against depth. Both axes are logarithmic, so all values are above 0.
struct ReportPlot {
  struct Line {
    std::string name;
    std::vector<std::pair<double, double>> points;
  };

  std::string title;
  std::vector<Line> lines;
};

struct Report {
  std::string text() const;  // without the plots
  std::string html() const;

  std::string title;
  std::vector<ReportTable> tables;
  std::vector<ReportPlot> plots;  // after the first table
};

}  // namespace longskim
