"""How much of what was asked for is reviewed, and whether a pass can rest on that."""

from typing import Self

from pydantic import BaseModel

from modelyard.catalog.council import CoveragePolicy, VerifyRules
from modelyard.repos.snapshot import Omission, Snapshot

_CUT_FOR_SIZE = ("too_large", "over_file_limit")


class Coverage(BaseModel):
    requested: tuple[str, ...] | None
    reviewed: list[str]
    omitted: list[Omission]
    explicit_omitted: bool
    truncated: bool
    policy: CoveragePolicy
    clamped: bool = False

    @classmethod
    def of(cls, snapshot: Snapshot, named: tuple[str, ...] | None, rules: VerifyRules) -> Self:
        return cls(
            requested=named,
            reviewed=[file.path for file in snapshot.files],
            omitted=list(snapshot.omitted),
            explicit_omitted=any(each.origin == "explicit" for each in snapshot.omitted),
            truncated=any(each.reason in _CUT_FOR_SIZE for each in snapshot.omitted),
            policy=rules.coverage_policy,
        )


def gaps_in(snapshot: Snapshot, rules: VerifyRules) -> list[Omission]:
    """The omissions that stand in the way of a pass. Those for size do under every policy."""
    if rules.coverage_policy == "warn":
        return [each for each in snapshot.omitted if each.reason in _CUT_FOR_SIZE]
    return [
        each
        for each in snapshot.omitted
        if each.origin == "explicit" or each.reason not in rules.coverage_ack_reasons
    ]


def describe_omissions(omissions: list[Omission]) -> str:
    named = ", ".join(f"{each.path} ({each.reason})" for each in omissions[:5])
    return named + (f" and {len(omissions) - 5} more" if len(omissions) > 5 else "")
