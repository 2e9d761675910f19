#include "server/server.h"

#include "base/console.h"
#include "base/interrupt.h"
#include "server/dialect.h"
#include "server/routes.h"

namespace longskim {

extern const char* const kWebPage;

namespace {

constexpr double kDrainSeconds = 20;

// Enough to score a prompt at a fair pace.
constexpr int64_t kSpareLogitRows = 16;

void refuse(Exchange& exchange, const ApiError& error) {
  // Without the message, which may quote a prompt.
  notice(
      fmt::format("{:.200}: refused, with status {}", valid_text(exchange.path()), error.status()));
  Exchange::Headers headers = {{"Content-Type", "application/json"}};
  if (error.status() == 429 || error.status() == 503) headers["Retry-After"] = "5";
  if (error.status() == 500) headers["x-should-retry"] = "false";
  const bool is_anthropic =
      exchange.path().starts_with("/v1/messages") || !exchange.header("anthropic-version").empty();
  exchange.reply(error.status(), headers,
                 (is_anthropic ? anthropic_error(error) : openai_error(error)).dump_compact());
}

// `routes` is null while the model loads.
void handle(Exchange& exchange, const Access& access, const Routes* routes) try {
  access.check_source(exchange);
  if (exchange.path() == "/") {
    return exchange.reply(
        200,
        {{"Content-Type", "text/html; charset=utf-8"},
         {"Content-Security-Policy",
          "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
          "connect-src 'self'; frame-ancestors 'none'"}},
        kWebPage);
  }
  if (exchange.path() != "/health") access.check_key(exchange);
  if (!routes) throw ApiError(503, "the model is loading");
  throw_if_interrupted();
  routes->answer(exchange);
} catch (const ApiError& error) {
  refuse(exchange, error);
} catch (const BadInput& error) {
  refuse(exchange, {400, error.what()});
} catch (const Interrupted&) {
  refuse(exchange, {503, "the server is stopping"});
} catch (const std::exception& error) {
  refuse(exchange, {500, error.what()});
}

ServedModel describe(const Engine& engine, const std::filesystem::path& folder,
                     const ServerOptions& options) {
  ServedModel model{.engine = engine,
                    .name = valid_text(options.model_name),
                    .fingerprint = fingerprint_of(engine),
                    .tokenizer = Tokenizer::load(folder),
                    .defaults = read_generation_defaults(folder),
                    .reasoning_fields = options.reasoning_fields};
  for (const std::string& warning : model.defaults.warnings) notice(warning);
  try {
    model.format = load_chat_format(folder, options.chat_format);
  } catch (const BadInput& error) {
    if (options.chat_format) throw;
    model.why_no_format = error.what();
    notice(model.why_no_format + " Until then, only /v1/completions generates.");
  }
  return model;
}

// Handlers must be gone before what they use.
struct StopsAtExit {
  ~StopsAtExit() { server.stop(); }
  HttpServer& server;
};

}  // namespace

void serve(const ServerOptions& options) {
  catch_termination();
  std::atomic<const Routes*> ready = nullptr;
  HttpServer http(options.host, options.port);
  if (!http.is_loopback() && !options.access.key && !options.allows_anyone) {
    throw BadInput(
        "--host: {} can be reached from other machines. Give --api-key, or --no-api-key to let "
        "anyone in.",
        options.host);
  }
  http.start([&](Exchange& exchange) { handle(exchange, options.access, ready); });

  const std::filesystem::path folder = options.folder();
  EngineOptions engine_options = options.engine;
  engine_options.step.logit_rows += options.slots + kSpareLogitRows;
  engine_options.spare_carries += options.slots;
  Engine engine(folder, engine_options);
  const ServedModel model = describe(engine, folder, options);
  Metrics metrics(model.name);
  Worker worker(engine, {options.slots, options.disk, model.tokenizer}, options.queue, metrics);
  const Routes routes{model, worker, metrics, options.amend};
  const StopsAtExit stops{http};
  ready = &routes;

  engine.announce_device();
  const bool is_v6 = options.host.find(':') != std::string::npos;
  notice(fmt::format("serving {} at http://{}:{}, with a context of {} tokens", model.name,
                     is_v6 ? "[" + options.host + "]" : options.host, http.port(),
                     engine.context()));
  worker.run(kDrainSeconds);
}

}  // namespace longskim
