"""`modelyard doctor`: check the installation, and suggest remedies."""

import typer

from modelyard.base.errors import ModelyardError
from modelyard_cli import options
lazy from modelyard.domain.workers import CheckResult
lazy from modelyard.operations.doctor import DoctorReport
lazy from modelyard.operations.registry import DOCTOR
lazy from modelyard_cli.output import print_json, print_table
lazy from modelyard_cli.session import call


def doctor(as_json: options.AsJson = False) -> None:
    """Say what is set up, and what to do about the rest."""
    try:
        report = call(DOCTOR)
    except ModelyardError as error:
        report = DoctorReport(
            findings=[CheckResult(subject="start-up", status="error", detail=str(error))]
        )
    if as_json:
        print_json(report)
    else:
        rows = ((each.status, each.subject, each.detail, each.remedy) for each in report.findings)
        print_table(["", "What", "Finding", "What to do"], rows)
    if any(finding.status == "error" for finding in report.findings):
        raise typer.Exit(options.ExitCode.FAILED)
