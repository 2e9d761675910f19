#include "analysis/recall/sweep.h"

#include <atomic>
#include <bit>

#include "analysis/recall/agenda.h"
#include "analysis/recall/examination.h"
#include "analysis/recall/journal.h"
#include "analysis/recall/summary.h"
#include "base/interrupt.h"
#include "base/together.h"
#include "base/units.h"
#include "checkpoint/hub/digest.h"
#include "text/chat/chat.h"
#include "text/utf8_stream.h"

namespace longskim::recall {
namespace {

constexpr int kMostFailuresInARow = 5;
constexpr int64_t kShortReplyTokens = 100;  // with the question, and a rerun

template <class T>
std::vector<std::optional<T>> each_or_default(const std::vector<T>& values) {
  if (values.empty()) return {std::nullopt};
  return {values.begin(), values.end()};
}

class Sweep {
 public:
  Sweep(const SweepOptions& options, const RespondentMaker& make_respondent)
      : options_(options),
        make_respondent_(make_respondent),
        efforts_(each_or_default(options.efforts)),
        top_ks_(each_or_default(options.top_ks)),
        agenda_(make_agenda(options)) {
    for (const std::string& effort : options.efforts) parse_effort(effort);
    respondent_ = make_respondent(top_ks_[0]);
    if (options.trace && !respondent_->is_sparse()) {
      throw BadInput("--trace: expected a model with sparse layers, run here on the CPU");
    }
    for (AgendaItem& item : agenda_) {
      if (auto* own = std::get_if<Haystack>(&item.source)) {
        own->setting.context = std::bit_ceil<uint64_t>(estimated_tokens(*own));
      } else {
        respondent_->prompt_room(item.setting().context);
      }
    }
    result_ = respondent_->description();
    result_.update({{"seed", options.reply.seed},
                    {"max_tokens", options.reply.max_tokens},
                    {"concurrency", options.concurrency}});
    journal_.emplace(options.cache_folder,
                     Json{result_, agenda_digest(agenda_), options.efforts, options.top_ks},
                     options.trace);
  }

  Json run() {
    announce();
    SharedProgress progress(true, "Asking", ProgressBar::Unit::kRequests, total_,
                            std::ssize(journal_->records()));
    for_each_document([&](const Pass& pass, const AgendaItem& item, std::span<const int64_t> left) {
      if (failures_in_a_row_ >= kMostFailuresInARow) return;
      if (pass.top_k != respondents_top_k_) {
        respondent_.reset();  // two would not fit in memory
        respondent_ = make_respondent_(respondents_top_k_ = pass.top_k);
      }
      ask_about(pass, haystack_of(item), left, progress);
    });

    std::vector<Json> records;
    for (const auto& entry : journal_->records()) records.push_back(entry.second);
    result_.update(summarize(records));
    if (result_["answered"] == 0) std::rethrow_exception(first_failure_);
    result_["unanswered"] = total_ - result_["answered"].get<int64_t>();
    if (result_["unanswered"] == 0) journal_->discard();
    return result_;
  }

 private:
  // The documents are the same in every pass.
  struct Pass {
    std::optional<int64_t> top_k;
    std::optional<std::string> effort;
    int64_t first_number = 0;  // of the current document's questions, counted over the sweep
  };

  // With the indices of its questions that have no record yet, if there are any.
  void for_each_document(
      const std::function<void(const Pass&, const AgendaItem&, std::span<const int64_t>)>& visit) {
    int64_t number = 0;
    for (const auto& top_k : top_ks_) {
      for (const auto& effort : efforts_) {
        for (const AgendaItem& item : agenda_) {
          std::vector<int64_t> left;
          for (int64_t i = 0; i < item.questions(); ++i) {
            if (!journal_->records().contains(number + i)) left.push_back(i);
          }
          if (!left.empty()) visit({top_k, effort, number}, item, left);
          number += item.questions();
        }
      }
    }
    total_ = number;
  }

  void announce() {
    int64_t questions = 0, documents = 0, tokens = 0;
    double reading = 0, each_reply_token = 0;
    std::map<int64_t, Pace> paces;
    for_each_document([&](const Pass&, const AgendaItem& item, std::span<const int64_t> left) {
      const int64_t context = item.setting().context;
      if (!paces.contains(context)) paces[context] = respondent_->pace(context);
      ++documents;
      questions += std::ssize(left);
      tokens += context;
      reading += paces[context].document;
      each_reply_token += paces[context].reply_token * left.size() / options_.concurrency;
    });
    if (questions < total_)
      notice(fmt::format("resuming, with {} questions done", total_ - questions));
    const int64_t longest = kShortReplyTokens + 2 * options_.reply.max_tokens;
    notice(
        fmt::format("questions: {}; documents: {}, of {} tokens in all. Expect about {}, or {} if "
                    "replies run to --max-tokens.",
                    questions, documents, format_count(tokens),
                    format_duration(reading + kShortReplyTokens * each_reply_token),
                    format_duration(reading + longest * each_reply_token)));
  }

  // Under the effort whose prompt is longest. Each text is counted once, since it may cost money.
  int64_t count(const std::string& document, const std::string& question) {
    int64_t& most = counts_[hub::sha256(document + question)];
    if (most > 0) return most;
    for (const auto& effort : efforts_) {
      most = std::max(most, respondent_->count_tokens(request_about(document, question, effort)));
    }
    return most;
  }

  // From its start. It only picks a row of the heat map.
  int64_t estimated_tokens(const Haystack& haystack) {
    constexpr size_t kSampleBytes = 8192;
    const std::string sample = valid_text(haystack.document.substr(0, kSampleBytes));
    const int64_t overhead = count("", "?");
    return overhead + (count(sample, "?") - overhead) * haystack.document.size() / sample.size();
  }

  Haystack haystack_of(const AgendaItem& item) {
    const auto* recipe = std::get_if<Recipe>(&item.source);
    if (!recipe) return std::get<Haystack>(item.source);
    return plant(
        *recipe, respondent_->prompt_room(recipe->setting.context),
        [&](const auto& document, const auto& question) { return count(document, question); });
  }

  void ask_about(const Pass& pass, const Haystack& haystack, std::span<const int64_t> indices,
                 SharedProgress& progress) {
    const auto ask = [&](int64_t index, const std::stop_token& stop) {
      if (failures_in_a_row_ >= kMostFailuresInARow) return;
      journal_->add(record_of(pass, haystack, index, stop));
      progress.advance(1);
    };
    // The first goes alone, so that the rest can find the document in a server's cache.
    const size_t alone = options_.concurrency > 1 ? 1 : indices.size();
    for (const int64_t index : indices.first(alone)) ask(index, {});
    run_together(indices.size() - alone, options_.concurrency,
                 [&](size_t i, const std::stop_token& stop) { ask(indices[alone + i], stop); });
  }

  Json record_of(const Pass& pass, const Haystack& haystack, int64_t index,
                 const std::stop_token& stop) {
    const Question& question = haystack.questions[index];
    const Setting& setting = haystack.setting;
    const int64_t number = pass.first_number + index;
    Json record = {{"number", number},
                   {"task", setting.task},
                   {"context", setting.context},
                   {"position", question.position},
                   {"distractors", setting.distractors},
                   {"distance", setting.distance > 0 ? Json(setting.distance) : Json()},
                   {"effort", value_or_null(pass.effort)},
                   {"top_k", value_or_null(pass.top_k)}};
    TraceSink trace;
    if (journal_->traces()) {
      trace = [&](Json line) {
        line["question"] = number;
        journal_->trace(line);
      };
    }
    try {
      record.update(examine(*respondent_, haystack, question, pass.effort, trace, stop));
      failures_in_a_row_ = 0;
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      std::call_once(has_failed_, [&] { first_failure_ = std::current_exception(); });
      notice(fmt::format("question {} has no answer: {}", number, error.what()));
      record["error"] = error.what();
      ++failures_in_a_row_;
    }
    return record;
  }

  const SweepOptions& options_;
  const RespondentMaker& make_respondent_;
  const std::vector<std::optional<std::string>> efforts_;
  const std::vector<std::optional<int64_t>> top_ks_;
  std::vector<AgendaItem> agenda_;
  std::optional<int64_t> respondents_top_k_ = top_ks_[0];
  std::unique_ptr<Respondent> respondent_;
  Json result_;
  std::optional<Journal> journal_;
  std::map<std::string, int64_t> counts_;  // by a hash of the text
  int64_t total_ = 0;
  std::atomic<int> failures_in_a_row_ = 0;
  std::once_flag has_failed_;
  std::exception_ptr first_failure_;
};

}  // namespace

Json run_sweep(const SweepOptions& options, const RespondentMaker& make_respondent) {
  return Sweep(options, make_respondent).run();
}

}  // namespace longskim::recall
