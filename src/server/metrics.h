// Counts for Prometheus. Names that start with "vllm:" are vLLM's, so that its dashboards work.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace longskim {

// Any thread may call. A `label` is written as name="value".
class Metrics {
 public:
  explicit Metrics(std::string_view model_name);

  // A name that ends in "_total" is a counter, and any other a gauge.
  void add(const std::string& name, double amount, const std::string& label = "");
  void set(const std::string& name, double value);

  // A histogram of seconds if the name ends so, and otherwise of tokens.
  void observe(const std::string& name, double value);

  std::string text() const;

 private:
  struct Histogram {
    std::vector<int64_t> counts;  // up to each bound, and then of all
    double sum = 0;
  };

  mutable std::mutex mutex_;
  std::string model_label_;
  std::map<std::string, std::map<std::string, double>> values_;
  std::map<std::string, Histogram> histograms_;
};

}  // namespace longskim
