#include "analysis/plan/machine_profile.h"

#include <nlohmann/json.hpp>

#include "base/config.h"
#include "base/file.h"
#include "text/text_file.h"

namespace longskim {
namespace {

constexpr int kMachineFileVersion = 1;
constexpr double kUsualLatencySeconds = 20e-6;  // of TCP within a rack

double seconds_on(const KernelCurve& curve, double uses) {
  const auto above = std::ranges::find_if(curve, [&](auto& point) { return point.first >= uses; });
  if (above == curve.begin()) return 1 / above->second;
  const auto below = std::prev(above);
  if (above == curve.end()) return uses / below->first / below->second;
  return std::lerp(1 / below->second, 1 / above->second,
                   (uses - below->first) / (above->first - below->first));
}

double read_rate(const Config& config, std::string_view key, std::optional<double> fallback = {}) {
  const double rate = config.number(key, fallback);
  if (rate < 1e3) config.refuse(key, "a rate in plain units, such as 2.5e10");
  return rate;
}

Rates read_rates(const Config& config) {
  const double floats = read_rate(config, "float_ops_per_s");
  return {read_rate(config, "bytes_per_s"), floats, read_rate(config, "int8_ops_per_s", floats)};
}

}  // namespace

double Rates::roofline_seconds(const Work& work) const {
  return std::max(work.bytes / bytes, 2 * work.values * work.uses /
                                          (work.in_integers ? int8_operations : float_operations));
}

double MachineProfile::cpu_seconds(const Work& work) const {
  auto curve = kernels.find(work.kernel);
  // A saved file may have one curve for all attention.
  if (curve == kernels.end() && work.kernel.ends_with("attention"))
    curve = kernels.find("attention");
  if (curve == kernels.end()) return cpu.roofline_seconds(work);
  return work.values * seconds_on(curve->second, work.uses);
}

MachineProfile read_machine_profile(const std::filesystem::path& path) {
  const Config file = Config::parse(read_text_file(path), path.string());
  file.require("version", {std::to_string(kMachineFileVersion)});
  file.allow_only({"version", "name", "memory", "threads", "machines", "network_bits_per_s",
                   "network_latency_s", "disk_bytes_per_s", "cpu", "gpu", "precision", "kernels"});
  file.require("precision", {R"("fast")", R"("exact")"});
  const Config cpu = file.section("cpu");
  cpu.allow_only({"bytes_per_s", "float_ops_per_s", "int8_ops_per_s"});
  MachineProfile machine{
      .name = file.text("name", path.stem().string()),
      .memory = file.bytes("memory"),
      .threads = file.integer("threads", 1, 1024, 16),
      .machines = file.integer("machines", 1, 1024, 1),
      .network_bits_per_s =
          file.has("network_bits_per_s") ? read_rate(file, "network_bits_per_s") : 0,
      .network_latency_s = file.number("network_latency_s", kUsualLatencySeconds),
      .disk_bytes_per_s = file.has("disk_bytes_per_s") ? read_rate(file, "disk_bytes_per_s") : 0,
      .cpu = read_rates(cpu),
      .precision = file.text("precision", "") == "exact" ? Precision::kExact : Precision::kFast};
  if (machine.network_latency_s < 0 || machine.network_latency_s > 1)
    file.refuse("network_latency_s", "seconds from 0 to 1, such as 2e-5");
  for (const Config& point : file.sections("kernels")) {
    machine.kernels[point.text("kernel")][point.size("uses")] = read_rate(point, "values_per_s");
  }
  if (file.has("gpu")) {
    const Config gpu = file.section("gpu");
    gpu.allow_only({"count", "memory", "bytes_per_s", "float_ops_per_s", "int8_ops_per_s"});
    machine.gpu_memory.assign(gpu.integer("count", 1, 16, 1), gpu.bytes("memory"));
    machine.gpu = read_rates(gpu);
  }
  return machine;
}

void write_machine_profile(const std::filesystem::path& path, const MachineProfile& machine) {
  Json kernels = Json::array();
  for (const auto& [kernel, curve] : machine.kernels) {
    for (const auto& [uses, rate] : curve)
      kernels.push_back({{"kernel", kernel}, {"uses", uses}, {"values_per_s", std::round(rate)}});
  }
  const Json file = {{"version", kMachineFileVersion},
                     {"name", machine.name},
                     {"memory", machine.memory},
                     {"threads", machine.threads},
                     {"cpu",
                      {{"bytes_per_s", std::round(machine.cpu.bytes)},
                       {"float_ops_per_s", std::round(machine.cpu.float_operations)},
                       {"int8_ops_per_s", std::round(machine.cpu.int8_operations)}}},
                     {"precision", precision_name(machine.precision)},
                     {"kernels", kernels}};
  write_file(path, file.dump(2) + "\n");
}

}  // namespace longskim
