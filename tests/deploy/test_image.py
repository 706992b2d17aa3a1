"""The Dockerfile's build stage, replayed in a folder."""

import re
import shlex
import shutil
import subprocess

from tests.deploy.local_run import DOCKERFILE
from tests.support.deployment import ROOT


def test_it_has_the_python_that_the_tests_run_on():
    version = (ROOT / ".python-version").read_text().strip()
    assert f"FROM python:{version}-" in DOCKERFILE


def test_the_files_that_it_copies_are_enough_to_install_from(offline_uv, tmp_path):
    source, installed = tmp_path / "src", tmp_path / "opt"
    source.mkdir()
    let_in = re.findall(r"^!(\S+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    stage = DOCKERFILE.partition(" AS build\n")[2].partition("\nFROM ")[0]
    for instruction, *words in filter(
        None, (shlex.split(line, True) for line in stage.split("\n"))
    ):
        if instruction == "COPY":
            *names, target = words
            assert set(names) <= set(let_in)
            for name in names:
                copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
                copy(ROOT / name, source / target)
        elif instruction == "RUN" and words[0] == "uv":
            variables = offline_uv | {"UV_PROJECT_ENVIRONMENT": str(installed)}
            subprocess.run(words, cwd=source, env=variables, check=True)
    shutil.rmtree(source)

    subprocess.run([installed / "bin" / "modelyard", "--version"], env={}, check=True)
