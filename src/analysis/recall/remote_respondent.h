// Questions put to an OpenAI-compatible endpoint.
#pragma once

#include "analysis/recall/respondent.h"

namespace longskim::recall {

// Sends one short request, to learn what the endpoint accepts and how fast it is.
std::unique_ptr<Respondent> remote_respondent(const std::string& url,
                                              const std::optional<std::string>& model,
                                              const ReplyOptions& options);

}  // namespace longskim::recall
