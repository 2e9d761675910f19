// The host side of every op. run() records launches. It may not depend on the contents of any
// tensor, positions included, since a recorded step is replayed at every depth.
//
// workspace_bytes() bounds what run() takes, whatever the storage of the weights, and never rises
// when rows are taken away.
#pragma once

#include "kernels/cuda/context.h"
#include "kernels/ops.h"

namespace longskim::cuda {

int64_t workspace_bytes(const ops::Matmul& op, const Target& target);
int64_t workspace_bytes(const ops::MatmulTransposed& op, const Target& target);
int64_t workspace_bytes(const ops::ExpertMatmul& op, const Target& target);
int64_t workspace_bytes(const ops::DeltaRule& op, const Target& target);
int64_t workspace_bytes(const ops::Select& op, const Target& target);
int64_t workspace_bytes(const ops::Attend& op, const Target& target);

void run(const ops::Matmul& op, Context& context);
void run(const ops::MatmulTransposed& op, Context& context);
void run(const ops::ExpertMatmul& op, Context& context);
void run(const ops::DeltaRule& op, Context& context);
void run(const ops::Select& op, Context& context);
void run(const ops::Attend& op, Context& context);

// Any of the other ops, which need no workspace.
void run_small(const Op& op, Context& context);

// Does nothing, but like any kernel it can end a stage's time.
void run_nothing(Context& context);

// Target::code, for the current device.
int loaded_architecture();

}  // namespace longskim::cuda
