// longskim._core: the public C++ API, with the GIL released and Ctrl-C honoured. The Python side
// gives it types and defaults.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <future>

#include "base/interrupt.h"
#include "longskim/longskim.h"

namespace longskim {
namespace {

namespace nb = nanobind;

// Python runs signal handlers only in its main thread, and only between its own instructions. So
// the work goes to another thread while this one looks.
template <class Work>
auto interruptibly(const Work& work) {
  constexpr std::chrono::milliseconds kBetweenLooks(50);
  auto result = std::async(std::launch::async, work);
  for (;;) {
    {
      const nb::gil_scoped_release released;
      if (result.wait_for(kBetweenLooks) == std::future_status::ready) return result.get();
    }
    if (PyErr_CheckSignals() == 0) continue;
    {
      const nb::gil_scoped_release released;
      request_interrupt();
      result.wait();
      clear_interrupt();
    }
    throw nb::python_error();
  }
}

// Holds a piece that arrived just as its reader was interrupted.
struct PythonReply {
  std::optional<ReplyPiece> next() {
    if (!unread) interruptibly([this] { unread = stream.value().next(); });
    return std::exchange(unread, std::nullopt);
  }

  std::optional<ReplyStream> stream;
  std::optional<ReplyPiece> unread;
};

auto logits_as_array(LanguageModel& model, const std::vector<int32_t>& ids) {
  auto* values = new std::vector<float>(interruptibly([&] { return model.logits(ids); }));
  const nb::capsule owner(values,
                          [](void* held) noexcept { delete static_cast<decltype(values)>(held); });
  return nb::ndarray<nb::numpy, float>(
      values->data(), {ids.size(), static_cast<size_t>(model.vocabulary())}, owner);
}

void bind(nb::module_& module) {
  using Size = std::optional<int64_t>;
  using Text = std::optional<std::string>;
  using Number = std::optional<double>;
  const auto any = nb::arg().none();
  nb::class_<LoadOptions>(module, "LoadOptions")
      .def(nb::init<std::string, std::string, Size, Size, Size, Text, Size>(), any, any, any, any,
           any, any, any);
  nb::class_<ReplyOptions>(module, "ReplyOptions")
      .def(nb::init<Size, Number, Number, std::optional<uint64_t>, Text>(), any, any, any, any,
           any);
  nb::class_<ChatMessage>(module, "ChatMessage")
      .def(nb::init<std::string, std::string, Text>(), any, any, any);
  nb::class_<ReplyPiece>(module, "ReplyPiece")
      .def_ro("reasoning", &ReplyPiece::reasoning)
      .def_ro("content", &ReplyPiece::content);

  const nb::call_guard<nb::gil_scoped_release> released;
  nb::class_<PythonReply>(module, "Reply")
      .def("next", &PythonReply::next)
      .def(
          "finish_reason", [](PythonReply& reply) { return reply.stream.value().finish_reason(); },
          released)
      .def(
          "close", [](PythonReply& reply) { reply.stream.reset(); }, released);

  nb::class_<LanguageModel>(module, "LanguageModel")
      .def("chat",
           [](LanguageModel& model, const std::vector<ChatMessage>& messages,
              const ReplyOptions& options) {
             return PythonReply{interruptibly([&] { return model.chat(messages, options); })};
           })
      .def("generate",
           [](LanguageModel& model, const std::string& prompt, const ReplyOptions& options) {
             return PythonReply{interruptibly([&] { return model.generate(prompt, options); })};
           })
      .def("tokenize",
           [](const LanguageModel& model, const std::string& text) {
             return interruptibly([&] { return model.tokenize(text); });
           })
      .def("logits", &logits_as_array);

  module.def("load", [](const std::string& model, const LoadOptions& options) {
    return interruptibly([&] { return LanguageModel(model, options); });
  });
  module.def("plan_as_json", [](const std::string& model, const LoadOptions& options) {
    return interruptibly([&] { return plan_as_json(model, options); });
  });
}

}  // namespace
}  // namespace longskim

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's own signature
NB_MODULE(_core, module) { longskim::bind(module); }
