// One file a family. model.cc maps each model_type to one of these.
#pragma once

#include "models/model.h"

namespace longskim {

std::unique_ptr<Model> make_llama(const Config& config, Precision precision, Drafts drafts);
std::unique_ptr<Model> make_qwen3(const Config& config, Precision precision, Drafts drafts);
std::unique_ptr<Model> make_deepseek_v3(const Config& config, Precision precision, Drafts drafts);
std::unique_ptr<Model> make_deepseek_v4(const Config& config, Precision precision, Drafts drafts);
std::unique_ptr<Model> make_deepseek_v41(const Config& config, Precision precision, Drafts drafts);
std::unique_ptr<Model> make_kimi(const Config& config, Precision precision, Drafts drafts);
std::unique_ptr<Model> make_ling(const Config& config, Precision precision, Drafts drafts);

}  // namespace longskim
