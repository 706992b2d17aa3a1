"""Scripted workers and verifiers."""

import json

from tests.support.provider import answer

CODE = "def add(a, b):\n    return a + b"
SPEC_GATE, QUALITY_CHECK = "meet these criteria", "Is it also well made"
WORK = "Write add"


def verdict(passed, **fields):
    usual = {"passed": passed, "confidence": 0.9, "summary": "checked"}
    usual |= {"evidence": ["def add(a, b):"]} if passed else {"issues": ["no overflow check"]}
    return answer(json.dumps(usual | fields))


PASS, FAIL = verdict(True), verdict(False)


def script(provider, *gate_replies, quality=PASS, work=CODE):
    """The last reply of the gate is repeated. Rules that were added earlier come first."""
    provider.on("", *gate_replies[:-1], task=SPEC_GATE)
    provider.always("", gate_replies[-1], task=SPEC_GATE)
    provider.always("", quality, task=QUALITY_CHECK)
    provider.always("", answer(f"{work}\n\nSTATUS: DONE | written"), task=WORK)


def is_check(call):
    return SPEC_GATE in call.text or QUALITY_CHECK in call.text


def authors(provider):
    return [call.rung for call in provider.calls if not is_check(call)]


def verified(driver, **fields):
    return driver.run("persistent_consult", **{"prompt": WORK, "execute_with": "deepseek"} | fields)
