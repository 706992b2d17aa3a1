"""Every public name of a release is still there. Later releases may add names."""

import json

import pytest

from tests.release import names
from tests.release.loading import HERE, RELEASES


def test_no_command_flag_tool_route_field_metric_or_helm_value_is_lost(deploy):
    found, lost = names.of_everything(deploy()), []
    for release in RELEASES:
        for owner, held in json.loads((HERE / release / "names.json").read_text()).items():
            if owner in found:
                lost += [f"{owner}: {name}" for name in held if name not in found[owner]]
            else:
                lost.append(owner)
    assert not lost, "\n".join(lost)


@pytest.mark.parametrize("release", RELEASES)
def test_a_config_file_with_every_key_is_still_accepted(deploy, provider, release):
    deployment = deploy()
    config = (HERE / release / "config.toml").read_text().replace("{{url}}", provider.url)
    deployment.config_file.write_text(config)
    accepted = deployment.cli("roles")
    assert accepted.returncode == 0, accepted.stderr

    # Acceptance shows that the keys are known only while an unknown key is refused.
    deployment.config_file.write_text(config.replace("lease_s", "no_such_key"))
    assert "no_such_key" in deployment.cli("roles").stderr
