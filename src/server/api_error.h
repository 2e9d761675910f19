// A failure as HTTP reports it.
#pragma once

#include "base/error.h"

namespace longskim {

class ApiError : public Error {
 public:
  ApiError(int status, std::string_view message, const char* code = nullptr)
      : Error("{}", message), status_(status), code_(code) {}

  int status() const { return status_; }
  const char* code() const { return code_; }  // OpenAI's; may be null

 private:
  int status_;
  const char* code_;
};

}  // namespace longskim
