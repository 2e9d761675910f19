#include "analysis/recall/remote_respondent.h"

#include <cstring>

#include "analysis/endpoint.h"
#include "analysis/recall/filler.h"
#include "base/console.h"

namespace longskim::recall {
namespace {

constexpr int64_t kProbeReplyTokens = 16;  // the least that OpenAI's reasoning models take

class RemoteRespondent final : public Respondent {
 public:
  RemoteRespondent(const std::string& url, const std::optional<std::string>& model,
                   const ReplyOptions& options)
      : endpoint_(url, model), max_tokens_(options.max_tokens) {
    sampling_["temperature"] = options.temperature;
    if (options.temperature > 0) sampling_["seed"] = options.seed;
    std::string text;
    Random random(options.seed);
    for (const Document& piece : filler_round(Genre::kProse, random, 0)) text += piece.text;
    const Json request = request_about(text, "What happened?", {});
    try {
      probe_ = send(request, kProbeReplyTokens, {});
    } catch (const RefusedRequest& refusal) {
      if (!std::strstr(refusal.what(), "temperature")) throw;
      notice(fmt::format("{}. It will sample as it likes.", refusal.what()));
      sampling_ = Json::object();
      probe_ = send(request, kProbeReplyTokens, {});
    }
  }

  Json description() const override {
    return {{"model", endpoint_.model()},
            {"endpoint", endpoint_.origin()},
            {"fingerprint", probe_.fingerprint.empty() ? Json() : Json(probe_.fingerprint)},
            {"temperature", field_at(sampling_, "/temperature")}};
  }

  int64_t prompt_room(int64_t context) const override { return context; }
  bool shows_selections() const override { return false; }
  bool is_sparse() const override { return false; }

  int64_t count_tokens(const Json& request) override {
    return counted(send(request, kProbeReplyTokens, {}), "/prompt_tokens");
  }

  Pace pace(int64_t context) override {
    const double first =
        probe_.first_reasoning.value_or(probe_.first_answer.value_or(probe_.seconds));
    return {first * context / std::max<int64_t>(counted(probe_, "/prompt_tokens"), 1),
            (probe_.seconds - first) / std::max<int64_t>(counted(probe_, "/completion_tokens"), 1)};
  }

  Answer answer(const Inquiry& inquiry, const std::stop_token& stop) override {
    const ChatStream reply = send(inquiry.request, max_tokens_, stop);
    return {.message = reply.message,
            .was_cut = reply.finish_reason == "length",
            .prompt_tokens = counted(reply, "/prompt_tokens"),
            .reply_tokens = counted(reply, "/completion_tokens"),
            .details = {{"first_reasoning_seconds", value_or_null(reply.first_reasoning)},
                        {"first_answer_seconds", value_or_null(reply.first_answer)}}};
  }

 private:
  ChatStream send(Json request, int64_t max_tokens, const std::stop_token& stop) const {
    request.update(sampling_);
    return endpoint_.stream(std::move(request), max_tokens, stop);
  }

  int64_t counted(const ChatStream& reply, const char* path) const {
    const Json count = field_at(reply.usage, path);
    if (count.is_number_unsigned()) return count;
    throw BadInput("{} gave no usage{} in its stream, which is needed to size documents",
                   endpoint_.origin(), path);
  }

  const Endpoint endpoint_;
  const int64_t max_tokens_;
  Json sampling_;
  ChatStream probe_;
};

}  // namespace

std::unique_ptr<Respondent> remote_respondent(const std::string& url,
                                              const std::optional<std::string>& model,
                                              const ReplyOptions& options) {
  return std::make_unique<RemoteRespondent>(url, model, options);
}

}  // namespace longskim::recall
