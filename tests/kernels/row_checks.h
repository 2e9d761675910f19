// Checks of the ops that work within a row or along the sequence, for any set of kernels.
#pragma once

#include "programs.h"

namespace longskim {

inline constexpr int64_t kWidths[] = {1, 7, 16, 83, 520, 4099};
inline constexpr int64_t kRows = 3;

inline void check_norm(const KernelSet& kernels, Random& random) {
  for (const int64_t width : kWidths) {
    const Floats x = random_floats(random, kRows * 2 * width, 30);
    const Floats weight = random_floats(random, width);
    const Floats bias = random_floats(random, width);
    const double bound = 4 * kRounding * (1 + longest_row(weight, 1));
    EXPECT_TRUE(matches_reference(kernels, 0, kRounding, [&](Rig& rig) {
      const Tensor in_place = rig.tensor(x, 2 * width);
      rig.run(ops::Norm{.x = in_place, .out = in_place, .width = width, .eps = 9, .scale = 0.3F});
      return in_place;
    })) << width;
    EXPECT_TRUE(matches_reference(kernels, bound, 0, [&](Rig& rig) {
      const Tensor out = rig.blank(kRows, 2 * width);
      rig.run(ops::Norm{rig.tensor(x, 2 * width), out, width, 1e-5F, rig.vector(weight),
                        rig.vector(bias), 1, true});
      return out;
    })) << width;
  }
}

inline void check_add(const KernelSet& kernels, Random& random) {
  for (const int64_t width : kWidths) {
    const Floats x = random_floats(random, kRows * width);
    const Floats y = random_floats(random, kRows * width);
    EXPECT_TRUE(matches_reference(kernels, 0, 0, [&](Rig& rig) {
      const Tensor out = rig.tensor(y, width);
      rig.run(ops::Add{rig.tensor(x, width), out});
      return out;
    })) << width;
  }
}

inline void check_glu(const KernelSet& kernels, Random& random) {
  using Kind = Activation::Kind;
  const Activation activations[] = {
      {Kind::kSigmoid}, {Kind::kSilu}, {Kind::kSilu, 2, 3}, {Kind::kSitu, 4, 25}};
  for (const Activation& activation : activations) {
    for (const float spread : {1e-4F, 3.0F, 200.0F}) {
      constexpr int64_t kWidth = 84;
      const Floats gate = random_floats(random, kRows * kWidth, spread);
      const Floats value = random_floats(random, kRows * kWidth, spread);
      EXPECT_TRUE(matches_reference(
          kernels, 1e-30, kRounding,
          [&](Rig& rig) {
            const Tensor in_place = rig.tensor(gate, kWidth);
            rig.run(ops::Glu{in_place, rig.tensor(value, kWidth), in_place, activation});
            return in_place;
          }))
          << static_cast<int>(activation.kind) << ", spread " << spread;
    }
  }
}

inline void check_glu_of_nan(const KernelSet& kernels) {
  using Kind = Activation::Kind;
  for (const Kind kind : {Kind::kSigmoid, Kind::kSilu, Kind::kSitu}) {
    const Floats found = result_of(kernels, 1, [&](Rig& rig) {
      const Tensor out = rig.tensor({0, 0, 1}, 3);
      rig.run(ops::Glu{rig.tensor({NAN, 1, 1}, 3), rig.tensor({1, NAN, 0}, 3), out, {kind, 2, 2}});
      return out;
    });
    EXPECT_TRUE(is_within(found, {NAN, NAN, 0}, 0)) << static_cast<int>(kind);
  }
}

inline void check_mix(const KernelSet& kernels, Random& random) {
  for (const int64_t width : kWidths) {
    for (const auto& [sources, outputs] :
         {std::pair{1, 1}, std::pair{5, 4}, std::pair{3, 7}, std::pair{13, 1}}) {
      const Floats x = random_floats(random, kRows * sources * width);
      const Floats weights = random_floats(random, kRows * sources * outputs);
      const double bound = kRounding * longest_row(weights, sources) * longest_row(x, 1);
      const int64_t x_cols = sources * width, out_cols = outputs * width;
      EXPECT_TRUE(matches_reference(
          kernels, bound, 0,
          [&](Rig& rig) {
            const Tensor out = rig.blank(kRows, out_cols);
            rig.run(ops::Mix{rig.tensor(x, x_cols),
                             rig.tensor(weights, std::ssize(weights) / kRows), out, width});
            return out;
          }))
          << sources << " into " << outputs << " of " << width;
    }
  }
}

inline void check_decay(const KernelSet& kernels, Random& random) {
  constexpr int64_t kHeads = 3, kWidth = 36;
  const Floats x = random_floats(random, kRows * kHeads * kWidth, 12);
  const Floats bias = random_floats(random, kHeads * kWidth);
  for (const float lower_bound : {0.0F, -5.0F}) {
    EXPECT_TRUE(matches_reference(kernels, kRounding / 2, 0, [&](Rig& rig) {
      const Tensor in_place = rig.tensor(x, kHeads * kWidth);
      rig.run(
          ops::Decay{in_place, rig.vector(bias), rig.vector({-3, 0, 2.7F}), kHeads, lower_bound});
      return in_place;
    })) << lower_bound;
  }
}

inline void check_short_convolution(const KernelSet& kernels, Random& random) {
  constexpr int64_t kTaps = 4, kTokens = 11;
  for (const int64_t width : kWidths) {
    const Floats x = random_floats(random, kTokens * width);
    const Floats taps = random_floats(random, kTaps * width);
    const auto in_chunks_of = [&](int64_t size) {
      return [&, size](Rig& rig) {
        const Carry ring{{RowEncoding::kF32, width}, kTaps - 1, 64};
        const Address carries = rig.memory(ring.offset + ring.rows * 4 * width);
        const Tensor all = rig.tensor(x, width);
        const Tensor out = rig.blank(kTokens, width);
        for (int64_t first = 0; first < kTokens; first += size) {
          const int64_t rows = std::min(size, kTokens - first);
          const Batch batch = rig.batch(
              {{.rows = rows, .position = first, .carries = carries, .updates_carries = 1}});
          const History history{ring, all.row_range(first, rows)};
          rig.run(ops::ShortConvolution{batch, history, rig.vector(taps, kTaps),
                                        out.row_range(first, rows)});
          rig.run(ops::Remember{batch, history});
        }
        return out;
      };
    };
    const double bound = kRounding * kTaps * longest_row(taps, 1) * longest_row(x, 1);
    EXPECT_TRUE(matches_reference(kernels, bound, 0, in_chunks_of(kTokens))) << width;
    const Floats whole = result_of(kernels, 1, in_chunks_of(kTokens));
    for (const int64_t size : {1, 2, 5}) {
      EXPECT_TRUE(has_same_bits(result_of(kernels, 2, in_chunks_of(size)), whole)) << width;
    }
  }
}

}  // namespace longskim
