// Tiny checkpoints against the results of an independent reference. The goldens' layout, and the
// command that rewrites them, are in tests/reference/make_goldens.py.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include "analysis/synth.h"
#include "engine/engine.h"
#include "models/presets.h"
#include "support/files.h"

namespace longskim {

inline constexpr int64_t kChunkRows = 150;  // ends inside a page, and inside groups of 4 and of 128

inline constexpr int64_t kDraftPosition = 139;

// The order of a golden's `fast`, `fast_bf16` and `fast_gpu`.
enum Figure { kRmsError, kLargestError, kMissedKeys };

class Golden {
 public:
  Golden(const std::filesystem::path& root, const std::string& preset)
      : preset_(preset), file_(root / "tests/goldens" / (preset + ".safetensors")) {}

  const std::string& preset() const { return preset_; }

  template <class T>
  std::vector<T> values(const std::string& name) const {
    const StoredTensor& tensor = file_.tensors().at(name);
    std::vector<T> values(tensor.elements());
    std::memcpy(values.data(), tensor.data, values.size() * sizeof(T));
    return values;
  }

  bool has(const std::string& name) const { return file_.tensors().contains(name); }

  std::set<std::string> choice_names() const {
    std::set<std::string> names;
    for (const auto& [name, tensor] : file_.tensors()) {
      if (tensor.dtype == "U8") names.insert(name);
    }
    return names;
  }

  // Ascending.
  std::vector<int32_t> chosen(const std::string& name, int64_t position) const {
    const StoredTensor& masks = file_.tensors().at(name);
    const uint8_t* mask = masks.data + position * masks.shape[1];
    std::vector<int32_t> chosen;
    for (int32_t i = 0; i < 8 * masks.shape[1]; ++i) {
      if ((mask[i / 8] >> (i % 8)) & 1) chosen.push_back(i);
    }
    return chosen;
  }

 private:
  std::string preset_;
  SafetensorsFile file_;
};

// Compares each of the engine's choices with the golden's, which it may then put in its place.
class ChoiceChecker final : public ChoiceWatcher {
 public:
  struct Tally {
    std::set<std::string> names;
    std::string first_difference;
    int64_t missed_keys = 0;
    int64_t keys = 0;
  };

  ChoiceChecker(const Golden& golden, Backend& backend, const Sequence& sequence, bool force)
      : golden_(golden), backend_(backend), sequence_(sequence), force_(force) {}

  void on_choice(Choice choice, int layer, const Tensor& chosen) override {
    const bool keys = choice == Choice::kKeys;
    const bool experts = choice == Choice::kExperts;
    const std::string name = fmt::format("{}.{}",
                                         experts ? "experts"
                                         : keys  ? "keys"
                                                 : "pool",
                                         layer);
    tally_.names.insert(name);
    for (int64_t row = 0; row < chosen.rows; ++row) {
      const Address address = chosen.row_range(row, 1).address;
      const int64_t position = sequence_.position() + row;
      std::vector<int32_t> found(chosen.cols);
      backend_.download(address, std::as_writable_bytes(std::span(found)));
      if (experts) std::ranges::sort(found);  // a router's come in any order

      std::vector<int32_t> expected = golden_.chosen(name, position);
      for (const int32_t index : expected) {
        if (keys && std::ranges::find(found, index) == found.end()) ++tally_.missed_keys;
      }
      if (keys) tally_.keys += std::ssize(expected);
      ASSERT_LE(expected.size(), found.size()) << name;
      expected.resize(found.size(), -1);
      if (found != expected && tally_.first_difference.empty()) {
        tally_.first_difference =
            fmt::format("{} at position {}: found {}, expected {}", name, position,
                        fmt::join(found, " "), fmt::join(expected, " "));
      }
      if (force_) backend_.upload(address, std::as_bytes(std::span(expected)));
    }
  }

  const Tally& tally() const { return tally_; }

 private:
  const Golden& golden_;
  Backend& backend_;
  const Sequence& sequence_;
  const bool force_;
  Tally tally_;
};

struct Outcome {
  double rms_error = 0;  // NaN if any logit is
  double largest_error = 0;
  ChoiceChecker::Tally choices;
};

// The largest error, in `exact`, of the draft layers' logits.
inline double draft_error(const Golden& golden, EngineOptions options) {
  const TempFolder folder;
  synthesize(preset_config(golden.preset(), PresetSize::kTiny), /*seed=*/0, folder.path());
  const auto ids = golden.values<TokenId>("input_ids");
  const auto expected = golden.values<float>("draft_logits");
  options.context = std::ssize(ids);
  options.step = {.rows = kChunkRows, .logit_rows = 1, .tentative_rows = 1};
  Engine engine(folder.path(), options);
  Runner& runner = engine.runner();
  Sequence sequence = engine.new_sequence();
  const Chunk chunk{&sequence, std::span(ids).first(kDraftPosition)};
  runner.forward({&chunk, 1});
  runner.commit();

  auto wanted = expected.begin();
  double largest = 0;
  const auto compare = [&](int64_t row) {
    for (const float logit : runner.logits(row)) {
      largest = std::max<double>(largest, std::isnan(logit) ? INFINITY : std::abs(logit - *wanted));
      ++wanted;
    }
  };
  const Drafting& drafting = engine.model().drafting();
  if (drafting.block > 0) {
    std::vector<TokenId> block(drafting.block, drafting.placeholder);
    block[0] = ids[kDraftPosition];
    runner.draft(sequence, block);
  }
  for (int64_t row = 0; row < runner.draft_rows(); ++row) {
    if (drafting.block == 0)
      runner.draft(sequence, std::span(ids).subspan(kDraftPosition, row + 1));
    compare(drafting.block > 0 ? row : 0);
  }
  EXPECT_EQ(wanted, expected.end());
  return largest;
}

// `fast` is made to follow the golden's choices. `exact` is left to make its own.
inline Outcome run_golden(const Golden& golden, EngineOptions options,
                          int64_t most_tokens = INT64_MAX) {
  const TempFolder folder;
  synthesize(preset_config(golden.preset(), PresetSize::kTiny), /*seed=*/0, folder.path());
  const auto ids = golden.values<TokenId>("input_ids");
  const auto expected = golden.values<float>("logits");
  const int64_t count = std::min(std::ssize(ids), most_tokens);

  options.context = count;
  options.step = {.rows = kChunkRows, .logit_rows = kChunkRows};
  Engine engine(folder.path(), options);
  Sequence sequence = engine.new_sequence();
  ChoiceChecker checker(golden, engine.backend(), sequence, options.precision == Precision::kFast);
  const int64_t vocabulary = engine.model().vocabulary();
  const int64_t stride = vocabulary * std::ssize(ids) / std::ssize(expected);

  auto wanted = expected.begin();
  double squares = 0;
  double largest = 0;
  for (int64_t first = 0; first < count; first += kChunkRows) {
    const int64_t rows = std::min(kChunkRows, count - first);
    const Chunk chunk{&sequence, std::span(ids).subspan(first, rows), rows};
    engine.runner().forward({&chunk, 1}, &checker);
    engine.runner().commit();
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t col = (first + row) % stride; col < vocabulary; col += stride) {
        const double error = engine.runner().logits(row)[col] - *wanted++;
        squares += error * error;
        largest = std::max(largest, std::abs(error));
      }
    }
  }
  EXPECT_EQ(checker.tally().names, golden.choice_names());
  return {std::sqrt(squares / (wanted - expected.begin())), largest, checker.tally()};
}

}  // namespace longskim
