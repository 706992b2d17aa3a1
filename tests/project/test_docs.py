"""The manual says what the code does."""

import re
import runpy
import subprocess
import tomllib

import pytest
from pydantic import BaseModel

from modelyard.base.parsing import parse_yaml
from modelyard.base.settings import Settings
from modelyard.catalog import schema
from modelyard.catalog.chains import known_ids
from modelyard.catalog.load import build_catalog
from modelyard.workflows.plan.format import Plan
from tests.support.deployment import ROOT

README = ROOT / "README.md"
DOCS = ROOT / "docs"
PAGES = [README, *sorted(DOCS.glob("*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


def code_blocks(text, language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks
    return blocks


def test_the_quick_start_works_in_a_fresh_clone(checkout, offline_uv, deploy, provider):
    section = text_of(README).partition("## Quick start")[2].partition("\n## ")[0]
    provider.list_models("openrouter", *known_ids(build_catalog({}), "openrouter"))
    provider.listings["openrouter/key"] = provider.listings["openrouter/models"]
    provider.serve_local()
    ran = subprocess.run(
        ["bash", "-e", "-c", "".join(code_blocks(section, "sh"))],
        cwd=checkout,
        env=deploy(keys=()).environment(**offline_uv, PYTHONPYCACHEPREFIX=None),
        capture_output=True,
        text=True,
        timeout=110,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert ran.stdout.count("(succeeded, ") == 4
    # One call splits the requirements, four do its tasks, and one answers the question.
    assert [call.headers["Authorization"] for call in provider.calls] == ["Bearer your-key"] * 6


def test_the_reference_is_current():
    current = runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))["render"]()
    assert text_of(DOCS / "reference.md") == current, "run scripts/write_reference.py"


def test_every_variable_and_config_key_is_documented():
    tables = [
        value
        for value in vars(schema).values()
        if isinstance(value, type) and issubclass(value, BaseModel)
    ]
    names = {key for table in tables for key in table.model_fields}
    names |= {field.validation_alias for field in Settings.model_fields.values()}
    names |= {each.api_key_env for each in build_catalog({}).providers.values() if each.api_key_env}
    quoted = " ".join(re.findall(r"`[^`\n]+`", "".join(map(text_of, PAGES))))
    assert names - set(re.findall(r"\w+", quoted)) == set()


@pytest.mark.parametrize("page", ["configuration.md", "teams.md"])
def test_the_example_config_files_are_valid(page):
    for block in code_blocks(text_of(DOCS / page), "toml"):
        build_catalog(tomllib.loads(block))


def test_the_example_plan_is_valid():
    for block in code_blocks(text_of(DOCS / "plans.md"), "yaml"):
        Plan.model_validate(parse_yaml(block, "plans.md"))


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", text_of(target).lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in anchors, f"{page.name} links to {path}#{anchor}"
