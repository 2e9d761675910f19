#include "cli/subject_flags.h"

#include "cli/chat_format_flag.h"

namespace longskim {

void SubjectFlags::declare(Flags& flags) {
  model_.engine.precision = "exact";  // it differs least from one processor to the next
  model_.declare_optional(flags);
  declare_chat_format(flags, subject_.chat_format);
  flags.toggle("--files-only", subject_.files_only,
               "Run no probes. For a hub name, ask the hub for its hashes and download no weights");
  flags.text("--url", subject_.url,
             "An OpenAI-compatible endpoint, in place of MODEL. The key is OPENAI_API_KEY");
  flags.text("--model", subject_.hosted_model, "Its name for the model");
}

Subject SubjectFlags::subject() const {
  Subject subject = subject_;
  subject.model = model_.name();
  if (subject.model.empty() != subject.url.has_value()) {
    throw BadInput("expected either MODEL or --url. See --help.");
  }
  if (subject.hosted_model && !subject.url) throw BadInput("--model: expected --url with it");
  if (subject.url && (subject.files_only || subject.chat_format)) {
    throw BadInput("--url: expected neither --files-only nor --chat-format with it");
  }
  subject.folder = [this] { return model_.folder(); };
  subject.engine = [this] { return model_.engine_options(); };
  return subject;
}

}  // namespace longskim
