import os
from collections.abc import Iterator
from pathlib import Path

import pytest
from scripted_model import Model, scripted_model
from support import Bank, Gate

# Set before any framework is imported, and inherited by every process, so that nothing leaves loopback.
os.environ.update(
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    OPENAI_AGENTS_DISABLE_TRACING="true",
    OPENAI_API_KEY="unused",
    no_proxy="127.0.0.1",
)


@pytest.fixture
def model() -> Iterator[Model]:
    with scripted_model() as model:
        yield model


@pytest.fixture
def gate(tmp_path: Path) -> Iterator[Gate]:
    with Gate(tmp_path) as gate:
        yield gate


@pytest.fixture
def bank(tmp_path: Path) -> Bank:
    return Bank(tmp_path / "books.jsonl")
