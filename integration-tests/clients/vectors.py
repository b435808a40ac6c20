"""Checks the example agent's hashes and signatures against the published vectors."""

import json
import runpy
from pathlib import Path

agent = runpy.run_path("examples/python/agent.py")
vectors = json.loads(Path("docs/receipt-vectors.json").read_text("utf-8"))

for vector in vectors["hashes"]:
    if vector.get("needs") != "fractions":
        assert agent["digest"](json.loads(vector["json"])) == vector["hash"], vector

receipt = vectors["receipts"][0]
expected = receipt["metadata"]["receipts"].pop("signature")
assert agent["signature"](receipt, vectors["keys"]["keys"][0]["secret"]) == expected
