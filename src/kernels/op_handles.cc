#include "kernels/op_handles.h"

#include <tuple>

namespace longskim {
namespace {

struct AnyField {
  template <class T>
  operator T() const;  // NOLINT(google-explicit-constructor)
};

// An aggregate takes no more initialisers than it has fields.
template <class Aggregate, class... Fields>
constexpr int count_fields() {
  if constexpr (requires { Aggregate{Fields()..., AnyField()}; }) {
    return count_fields<Aggregate, Fields..., AnyField>();
  }
  return sizeof...(Fields);
}

// Found from the struct itself, so that no new op or field can be left out.
template <class Aggregate>
auto fields_of(Aggregate& whole) {
  constexpr int kCount = count_fields<Aggregate>();
#define LONGSKIM_FIELDS(count, ...)  \
  if constexpr (kCount == (count)) { \
    auto& [__VA_ARGS__] = whole;     \
    return std::tie(__VA_ARGS__);    \
  }
  LONGSKIM_FIELDS(1, a)
  LONGSKIM_FIELDS(2, a, b)
  LONGSKIM_FIELDS(3, a, b, c)
  LONGSKIM_FIELDS(4, a, b, c, d)
  LONGSKIM_FIELDS(5, a, b, c, d, e)
  LONGSKIM_FIELDS(6, a, b, c, d, e, f)
  LONGSKIM_FIELDS(7, a, b, c, d, e, f, g)
  LONGSKIM_FIELDS(8, a, b, c, d, e, f, g, h)
  LONGSKIM_FIELDS(9, a, b, c, d, e, f, g, h, i)
  LONGSKIM_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  LONGSKIM_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  LONGSKIM_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
#undef LONGSKIM_FIELDS
}

template <class T>
void walk(T& part, HandleVisitor& visitor) {
  if constexpr (std::is_same_v<T, Tensor>) {
    if (part) visitor.on_tensor(part);
  } else if constexpr (std::is_same_v<T, Weight>) {
    if (part) visitor.on_weight(part);
  } else if constexpr (std::is_same_v<T, Log>) {
    if (part) visitor.on_log(part);
  } else if constexpr (std::is_same_v<T, Carry>) {
    if (part.rows > 0) visitor.on_carry(part);
  } else if constexpr (std::is_class_v<T> && !std::is_same_v<T, WeightBank>) {
    if constexpr (std::is_same_v<T, Batch>) visitor.on_batch(part);
    std::apply([&](auto&... fields) { (walk(fields, visitor), ...); }, fields_of(part));
  }
}

}  // namespace

void visit_handles(Op& op, HandleVisitor& visitor) {
  std::visit([&](auto& kind) { walk(kind, visitor); }, op);
}

}  // namespace longskim
