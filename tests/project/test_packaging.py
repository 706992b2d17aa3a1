"""An installed Modelyard needs neither the checkout nor the development tools."""

import json
import shutil
import subprocess

import pytest

from tests.support.servers import program


def succeed(*command, **options):
    ran = subprocess.run(command, capture_output=True, text=True, timeout=100, **options)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_package_runs_the_main_job(
    source, checkout, offline_uv, deploy, provider, tmp_path
):
    environment, python = tmp_path / "venv", tmp_path / "venv" / "bin" / "python"

    def uv(*arguments):
        variables = offline_uv | {"UV_PROJECT_ENVIRONMENT": str(environment)}
        succeed(program("uv"), *arguments, cwd=checkout, env=variables)

    uv("sync", "--locked", "--no-dev", "--no-install-project")
    package = f"git+{checkout.as_uri()}"
    if source == "wheel":
        # By way of the source distribution, which must therefore be complete too.
        uv("build", "--out-dir", tmp_path)
        (package,) = tmp_path.glob("*.whl")
    uv("pip", "install", "--python", python, package)

    deployment = deploy()
    outside = {"cwd": deployment.folder, "env": deployment.environment(PYTHONPYCACHEPREFIX=None)}
    shutil.copy(checkout / "examples" / "requirements.md", deployment.folder)
    modelyard = python.with_name("modelyard")
    run = json.loads(succeed(modelyard, "plan", "requirements.md", "--run", "--json", **outside))
    assert run["result"]["counts"] == {"succeeded": 4}
    assert len(provider.calls) == 5

    # The main job loads none of the servers, whose dependencies could be missing unnoticed.
    servers = "import modelyard_api.app, modelyard_mcp.http, modelyard_worker.celery_worker, flower"
    location = succeed(python, "-c", f"{servers}, modelyard; print(modelyard.__file__)", **outside)
    assert location.startswith(str(environment))
