#include "models/unread_weights.h"

#include "models/model.h"

namespace longskim {
namespace {

// A transformer over patches, and two matrices from a square of patches to the text model's width.
int64_t image_encoder_values(const Config& vision, int64_t text_width) {
  if (vision.has("vt_hidden_size")) {  // Kimi
    const int64_t width = vision.size("vt_hidden_size");
    const int64_t layer = 4 * width * vision.size("qkv_hidden_size", width) +
                          2 * width * vision.size("vt_intermediate_size");
    return vision.integer("vt_num_hidden_layers", 0, Model::kMaxLayers) * layer +
           4 * width * (4 * width + text_width);
  }
  if (vision.text("model_type", "") != "deepseek_v41_vision") return 0;
  const int64_t width = vision.size("hidden_size");
  const int64_t side = vision.integer("downsample_ratio", 1, 64);
  const int64_t layer = width * (4 * width + 3 * vision.size("intermediate_size"));
  return vision.integer("num_hidden_layers", 0, Model::kMaxLayers) * layer +
         text_width * (side * side * width + text_width);
}

}  // namespace

int64_t unread_bytes(const Config& config) {
  const Config text = text_config(config);
  const int64_t width = text.size("hidden_size");
  int64_t values = 0;
  if (config.has("vision_config")) {
    values += image_encoder_values(config.section("vision_config"), width);
  }
  if (config.text("model_type").starts_with("deepseek_v3")) {
    values += text.integer("num_nextn_predict_layers", 0, Model::kMaxLayers, 0) * 2 *
              text.size("vocab_size") * width;
  }
  return 2 * values;  // bf16
}

}  // namespace longskim
