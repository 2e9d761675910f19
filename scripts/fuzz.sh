#!/usr/bin/env bash
# Fuzzes one target for so many seconds. Its log, its new inputs and any input that shows a fault go
# to build/fuzz/TARGET, where the next run goes on.
set -euo pipefail
cd "$(dirname "$0")/.."
target=$1 seconds=$2

case "$target" in
  config) sources=(src/models src/engine/generation_defaults.cc) ;;
  safetensors) sources=(src/checkpoint/safetensors.cc) ;;
  tokenizer) sources=(src/text/t*.cc) ;;
  output_parser) sources=(src/text/byte_tokenizer.cc src/text/chat/formats) ;;
  schema) sources=(src/text/grammar) ;;
  cache_files) sources=(src/engine/cache) ;;
  lock) sources=(src/analysis/lock/lock.cc) ;;
  *) sources=(src/server/{dialects,task.cc} src/text/{grammar/schema,chat/request,chat/chat}.cc) ;;
esac

work=build/fuzz/$target
mkdir -p "$work/inputs"
# The dictionary is the strings in the parser's source.
LC_ALL=C grep -rhoE '"[^" \\{}]{1,40}"' "${sources[@]}" | grep -v '\.h"' |
  perl -pe 's/[\x80-\xff]/sprintf "\\x%02x", ord $&/ge' | sort -u >"$work/words"

if build/fuzz/fuzzer --target="$target" -max_total_time="$seconds" -dict="$work/words" \
  -max_len=8192 -timeout=60 -rss_limit_mb=4096 -artifact_prefix="$work/" \
  "$work/inputs" "tests/fuzz/corpus/$target" >"$work/log" 2>&1; then
  echo "$target: $(grep -a 'DONE' "$work/log")"
else
  tail -n 60 "$work/log"
  echo "$target: found a fault. See $work/log." >&2
  exit 1
fi
