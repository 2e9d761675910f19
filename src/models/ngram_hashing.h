// The constants of DeepSeek V4.1's n-gram hashes. The checkpoint does not hold them.
#pragma once

#include <cstdint>
#include <vector>

namespace longskim {

// `count` odd numbers, small enough that a class times one fits 63 bits. The vendor draws them from
// NumPy's default generator, seeded by the layer.
std::vector<int64_t> hash_multipliers(int64_t layer, int64_t classes, int64_t count);

int64_t prime_from(int64_t least);

}  // namespace longskim
