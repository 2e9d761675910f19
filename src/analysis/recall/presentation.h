// A sweep's result, laid out for people.
#pragma once

#include "analysis/report.h"
#include "base/json.h"

namespace longskim::recall {

// `in_detail` adds single questions, with what the model wrote. That is not fit for a terminal.
Report recall_report(const Json& result, bool in_detail);

}  // namespace longskim::recall
