"""Checks the last reply of each run with toolreceipt, as `receipts check --last-turn` does. Argument: a folder."""

import json
import sys
from pathlib import Path

from toolreceipt import check_messages


def main(folder: Path) -> None:
    for path in sorted(folder.glob("*.jsonl")):
        for line in path.read_text(encoding="utf-8").splitlines():
            run = json.loads(line)
            print(json.dumps({"id": run["id"], "verdict": check_messages(run["messages"]).verdict}))


main(Path(sys.argv[1]))
