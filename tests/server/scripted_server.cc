// The server, with a model that says what it is told to. For each request, the file SCRIPT is read:
// token ids, ending with a stop token. With no such file the model is left alone.
#include <fstream>
#include <iterator>

#include "server/server.h"

namespace longskim {
namespace {

// The request's own constraint must agree, so a script also shows what that allows.
class Script final : public TokenConstraint {
 public:
  Script(std::istream& file, std::shared_ptr<TokenConstraint> own)
      : ids_(std::istream_iterator<TokenId>(file), {}), own_(std::move(own)) {}

  bool allows(TokenId token) override {
    return token == ids_.at(next_) && (!own_ || own_->allows(token));
  }

  void accept(TokenId token) override {
    if (own_) own_->accept(token);
    ++next_;
  }

 private:
  const std::vector<TokenId> ids_;
  const std::shared_ptr<TokenConstraint> own_;
  size_t next_ = 0;
};

}  // namespace
}  // namespace longskim

int main(int argc, char** argv) try {
  using namespace longskim;
  if (argc != 5) throw BadInput("usage: scripted_server MODEL CHAT_FORMAT CACHE SCRIPT");
  ServerOptions options{.port = 0, .model_name = "scripted", .chat_format = argv[2]};
  options.folder = [&] { return argv[1]; };
  options.engine.threads = 1;
  options.disk = {argv[3], 1 << 30};
  options.amend = [&](Request& request) {
    if (std::ifstream file(argv[4]); file)
      request.constraint = std::make_shared<Script>(file, request.constraint);
  };
  serve(options);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
