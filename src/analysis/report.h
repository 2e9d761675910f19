// Tables and plots, for a terminal or as one HTML page that needs nothing else.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace longskim {

// The first row is the header. Every cell is plain text.
struct ReportTable {
  std::string title;
  std::string alignment;  // '<' or '>' for each column; the last goes for the rest
  std::vector<std::vector<std::string>> rows;
  std::vector<std::string> remarks;

  // On a page, these cells take a colour: from red at 0 to blue at 1. By row and column.
  std::map<std::pair<size_t, size_t>, double> heat;
};

// Bands of equal length, one above another.
struct ReportStrip {
  struct Band {
    std::string name;
    std::vector<double> shades;  // from 0 to 1
    std::string remark;
  };

  std::string title;
  std::vector<Band> bands;
  std::vector<double> marks;  // lines across all bands, each at a share of the length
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

// Bars from the left edge, each cut into the same parts. The longest fills the width.
struct ReportBars {
  struct Bar {
    std::string name;
    std::vector<double> parts;
  };

  std::string title;
  std::vector<std::string> part_names;
  std::vector<Bar> bars;
};

struct Report {
  std::string text() const;  // the tables only
  std::string html() const;

  std::string title;
  std::vector<ReportTable> tables;
  std::vector<ReportPlot> plots;    // after the first table
  std::vector<ReportBars> bars;     // after those
  std::vector<ReportStrip> strips;  // after the last table
  std::string strips_title;
};

}  // namespace longskim
