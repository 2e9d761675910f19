#!/usr/bin/env bash
# Has the needle model find a fact in a long prompt, offline. Then downloads a small chat model, and
# streams its answer to a question about a file here.
set -euo pipefail
cd "$(dirname "$0")/.."

filler() { printf 'The grass is green, and the sky is blue.\n%.0s' $(seq "$1"); }

fact="The code for ORCA is 271828."
question="What is the code for ORCA?"
echo "Hiding \"$fact\" among 64,000 tokens, and asking examples/needle-model: $question" >&2
{ filler 600 && echo "$fact" && filler 400 && echo "The code for ORCS is 314159." && filler 560; } |
  build/longskim run examples/needle-model "$question" --cache-size 0

# Qwen3 thinks before it answers, and answers far better. Some mirrors carry only the smaller one.
candidates=(Qwen/Qwen3-0.6B HuggingFaceTB/SmolLM2-135M-Instruct)

model=${1:-}
for candidate in "${candidates[@]}"; do
  [[ -z $model ]] || break
  if build/longskim download "$candidate" >/dev/null; then
    model=$candidate
  elif (($? == 130)); then
    exit 130
  else
    echo "Going on without $candidate." >&2
  fi
done
if [[ -z $model ]]; then
  echo "No chat model could be downloaded, so the demo ends here. Run it again when online." >&2
  exit 0
fi

set -x
build/longskim run "$model" "In two sentences, what is longskim and who is it for?" \
  -f examples/about.txt --temperature 0.5 --top-p 0.9 --seed 1 --max-tokens 1024 </dev/null
