#!/usr/bin/env bash
# The body of action.yml. It writes only under $RUNNER_TEMP.
set -uo pipefail

receipts=${INPUT_BINARY:-}
if [ -z "$receipts" ]; then
  cargo install --quiet --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/receipts" \
    --target-dir "$RUNNER_TEMP/receipts/target" || exit 2
  receipts=$RUNNER_TEMP/receipts/bin/receipts
fi

folder=$(mktemp -d "$RUNNER_TEMP/receipts.XXXXXX")
report=$folder/report.md
more=()
while IFS= read -r line; do
  line=${line%$'\r'}
  [ -z "$line" ] || more+=("$line")
done <<<"${INPUT_ARGUMENTS:-}"

case ${INPUT_COMMAND:-check} in
  check) command=(check --format markdown ${more[@]+"${more[@]}"} -- "${INPUT_PATH:-}") ;;
  packet) command=(packet build "--input=${INPUT_PATH:-}" ${more[@]+"${more[@]}"}) ;;
  audit)
    command=(audit run --ci --format markdown --output - --output-dir "$folder" ${more[@]+"${more[@]}"})
    [ -z "${INPUT_ENDPOINT:-}" ] || command+=("--endpoint=$INPUT_ENDPOINT")
    [ -z "${INPUT_PATH:-}" ] || command+=("--cases=$INPUT_PATH")
    ;;
  *)
    echo "error: command must be check, audit or packet" >&2
    exit 2
    ;;
esac
"$receipts" "${command[@]}" >"$report"
status=$?

for results in "$folder"/audit-*.json; do
  [ ! -f "$results" ] || "$receipts" audit report "$results" --format html
done
cat "$report" >>"$GITHUB_STEP_SUMMARY"
if [ -n "${INPUT_COMMENT_TOKEN:-}" ] && [ -s "$report" ]; then
  # A fork's token cannot write, and that says nothing about the agent.
  GITHUB_TOKEN=$INPUT_COMMENT_TOKEN "$receipts" audit comment "$report" || echo "::warning::The comment was not posted."
fi
{
  echo "status=$status"
  echo "decision=$(head -n 1 "$report" | grep -Eo '^## (SHIP|NEEDS_REVIEW|BLOCK)$' | cut -c 4-)"
  echo "report-path=$report"
  echo "results-folder=$folder"
} >>"$GITHUB_OUTPUT"
exit "$status"
