"""An exception is logged with its type and place, but not with the data that it quotes."""

import json
import os
import pty
import subprocess
import sys

import pytest

from modelyard.base.settings import Settings

CRASHES = """
import logging, sys, pydantic, structlog
from modelyard.base.logs import configure_logging

prompt = sys.stdin.read()
configure_logging("info", as_json=sys.argv[1] == "json")
try:
    try:
        pydantic.TypeAdapter(int).validate_python(prompt)
    except ValueError as refusal:
        logging.getLogger("library").warning("Bad request: %s", refusal)
        raise ExceptionGroup("tasks failed", [KeyError(prompt), OSError("disk is full")])
except Exception as error:
    structlog.get_logger().exception("crashed", run="r1", cause=error.exceptions[0])
    logging.getLogger("library").exception("It crashed")
"""


@pytest.mark.parametrize("form", ["json", "text"])
def test_a_crash_is_logged_without_the_prompt(form):
    command = [sys.executable, "-c", CRASHES, form]
    log = subprocess.run(command, input="planted", capture_output=True, text=True).stderr
    assert "planted" not in log
    for told in ("ValidationError", "KeyError", "OSError: disk is full", "Bad request", "line 12"):
        assert told in log
    if form == "json":
        assert [json.loads(line).get("run") for line in log.splitlines()] == [None, "r1", None]
    else:
        assert "run=r1" in log


def test_a_terminal_gets_text_and_anything_else_json(monkeypatch):
    monkeypatch.delenv("MODELYARD_LOG_FORMAT", raising=False)
    with open(os.devnull, "w") as elsewhere:  # noqa: PTH123
        monkeypatch.setattr(sys, "stderr", elsewhere)
        assert Settings().log_format == "json"
    far_end, near_end = pty.openpty()
    with os.fdopen(far_end), os.fdopen(near_end, "w") as terminal:
        monkeypatch.setattr(sys, "stderr", terminal)
        assert Settings().log_format == "text"
