#include "engine/router.h"

#include "kernels/op_handles.h"

namespace longskim {
namespace {

// An op's logs lie in one part, and its carries on the same GPU.
struct Rehouser final : HandleVisitor {
  explicit Rehouser(const StateDivision& whole) : division(whole) {}

  void on_batch(Batch& own) override { batch = &own; }
  void on_log(Log& log) override { part = rehouse(division.logs(), log.offset); }
  void on_carry(Carry& carry) override {
    const int home = rehouse(division.carries(), carry.offset);
    if (part < 0) part = home;
  }

  static int rehouse(const StateDivision::Homes& homes, int64_t& offset) {
    const StateDivision::Home& home = homes.at(offset);
    offset = home.offset;
    return home.part;
  }

  const StateDivision& division;
  Batch* batch = nullptr;
  int part = -1;
};

}  // namespace

void OpRouter::submit(const Op& op) {
  if (route_.host_tables && route_.host_tables->run(op, backend_)) return;
  if (route_.state.parts().size() == 1) return backend_.submit(op);
  Op routed = op;
  Rehouser rehouser(route_.state);
  visit_handles(routed, rehouser);
  if (rehouser.part >= 0) {
    Address& chunks = rehouser.batch->chunks.address;
    chunks = chunks + rehouser.part * part_pitch_;
    // Within a step it is that GPU's turn already. The updates of a commit come with no layers.
    backend_.hand_over(route_.state.parts()[rehouser.part].place.gpu, {});
  }
  backend_.submit(routed);
}

void OpRouter::begin_layer(int layer, const Tensor& live) {
  if (before_layer_ && *before_layer_) (*before_layer_)(layer);
  if (!route_.gpu_of_layer.empty()) backend_.hand_over(route_.gpu_of_layer[layer], live);
}

}  // namespace longskim
