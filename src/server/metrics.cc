#include "server/metrics.h"

#include <fmt/core.h>

#include <cmath>
#include <span>

namespace longskim {
namespace {

constexpr double kSecondBounds[] = {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,  1,     2.5,
                                    5,     10,   30,    60,   300, 900,  3600, 14400, INFINITY};
constexpr double kTokenBounds[] = {1,    4,     16,    64,     256,     1024,
                                   4096, 16384, 65536, 262144, 1048576, INFINITY};

std::span<const double> bounds_of(std::string_view name) {
  return name.ends_with("_seconds") ? std::span<const double>(kSecondBounds) : kTokenBounds;
}

}  // namespace

Metrics::Metrics(std::string_view model_name) : model_label_("model_name=\"") {
  for (const char c : model_name) {
    if (c == '"' || c == '\\' || c == '\n') model_label_ += '\\';
    model_label_ += c == '\n' ? 'n' : c;
  }
  model_label_ += '"';
}

void Metrics::add(const std::string& name, double amount, const std::string& label) {
  const std::lock_guard lock(mutex_);
  values_[name][label] += amount;
}

void Metrics::set(const std::string& name, double value) {
  const std::lock_guard lock(mutex_);
  values_[name][""] = value;
}

void Metrics::observe(const std::string& name, double value) {
  const std::span<const double> bounds = bounds_of(name);
  const std::lock_guard lock(mutex_);
  Histogram& histogram = histograms_[name];
  histogram.counts.resize(bounds.size());
  for (size_t i = 0; i < bounds.size(); ++i) histogram.counts[i] += value <= bounds[i];
  histogram.sum += value;
}

std::string Metrics::text() const {
  const std::lock_guard lock(mutex_);
  std::string text;
  for (const auto& [name, series] : values_) {
    text += fmt::format("# TYPE {} {}\n", name, name.ends_with("_total") ? "counter" : "gauge");
    for (const auto& [label, value] : series) {
      text += fmt::format("{}{{{}{}{}}} {}\n", name, model_label_, label.empty() ? "" : ",", label,
                          value);
    }
  }
  for (const auto& [name, histogram] : histograms_) {
    text += fmt::format("# TYPE {} histogram\n", name);
    for (size_t i = 0; const double bound : bounds_of(name)) {
      text +=
          fmt::format("{}_bucket{{{},le=\"{}\"}} {}\n", name, model_label_,
                      std::isinf(bound) ? "+Inf" : fmt::format("{}", bound), histogram.counts[i++]);
    }
    text += fmt::format("{0}_sum{{{1}}} {2}\n{0}_count{{{1}}} {3}\n", name, model_label_,
                        histogram.sum, histogram.counts.back());
  }
  return text;
}

}  // namespace longskim
