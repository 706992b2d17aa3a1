"""The chart, as Helm renders it."""

import sys
from pathlib import Path

import pytest
import yaml

from modelyard import __version__
from modelyard.catalog.load import build_catalog
from tests.deploy.local_run import Container, run_a_plan_and_stop, stage, start
from tests.deploy.tools import ALERTS, CHART, check_queries, output_of, tool
from tests.support.deployment import ADMIN_TOKEN, key_of

EXAMPLE = ("--values", CHART / "example-values.yaml")
TEMPLATE = ("template", "modelyard", CHART, "--namespace", "team")
CUSTOM_KINDS = {"PrometheusRule", "ScaledObject", "ServiceMonitor"}


def render(*options):
    """Each resource by its kind and its name, less the release's prefix."""
    documents = yaml.load_all(output_of("helm", *TEMPLATE, *options), yaml.CSafeLoader)
    return {
        (each["kind"], each["metadata"]["name"].removeprefix("modelyard-")): each
        for each in documents
    }


@pytest.fixture(scope="module")
def example():
    return render(*EXAMPLE)


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


@pytest.mark.parametrize("values", [(), EXAMPLE], ids=["defaults", "example"])
def test_it_passes_lint_and_the_kubernetes_schemas(values, tmp_path):
    output_of("helm", "lint", "--strict", CHART, *values)
    standard = [each for (kind, _), each in render(*values).items() if kind not in CUSTOM_KINDS]
    (rendered := tmp_path / "rendered.yaml").write_text(yaml.safe_dump_all(standard))
    report = output_of(Path(sys.executable).with_name("kubernetes-validate"), "--strict", rendered)
    assert report.count("passed for resource") == len(standard)


def test_it_installs_this_version_by_default():
    api = pod_of(render()["Deployment", "api"])
    assert api["containers"][0]["image"] == f"modelyard:{__version__}"


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("workers[0].nodeSelecter.gpu=a", "nodeSelecter"),
        ("workers[0].concurrency=0", "concurrency"),
        ("workers[0].name=gpu", "two pools of workers are named gpu"),
        ("workers[0].share=true", "cannot autoscale"),
        ("workers[1].repos={/src}", "needs `owner` or `share`"),
        ("prometheus.url=", "autoscaling needs prometheus.url"),
        ("ingress.host=", "needs ingress.host"),
        ("config=[timeouts", "config is not TOML"),
    ],
)
def test_a_slip_in_the_values_is_refused_by_name(setting, complaint):
    refused = tool("helm", *TEMPLATE, *EXAMPLE, "--set", setting)
    assert (refused.returncode, complaint in refused.stderr) == (1, True), refused.stderr


def test_a_workers_grace_follows_its_drain_period(example):
    longer = render("--set", "config=timeouts.drain_s = 1800.5")
    graces = [
        pod_of(each["Deployment", "worker-hosted"])["terminationGracePeriodSeconds"]
        for each in (example, longer)
    ]
    assert graces == [build_catalog({}).timeouts.drain_s + 30, 1831]


def test_a_pool_is_placed_and_sized_as_its_values_say(example):
    gpu = pod_of(example["Deployment", "worker-gpu"])
    (ollama,) = gpu["initContainers"]
    assert gpu["nodeSelector"] == {"nvidia.com/gpu.present": "true"}
    assert gpu["tolerations"][0]["key"] in ollama["resources"]["limits"]
    assert ollama["restartPolicy"] == "Always"
    assert "nodeSelector" not in pod_of(example["Deployment", "worker-hosted"])
    assert "replicas" not in example["Deployment", "worker-hosted"]["spec"]
    paused = render(*EXAMPLE, "--set", "workers[1].replicas=0")
    assert paused["Deployment", "worker-gpu"]["spec"]["replicas"] == 0


def test_services_and_disruption_budgets_select_their_own_pods(example):
    def selected(labels):
        return [
            name
            for (kind, name), each in example.items()
            if kind in ("Deployment", "StatefulSet", "Job")
            if labels.items() <= each["spec"]["template"]["metadata"]["labels"].items()
        ]

    for name in ("api", "mcp", "flower"):
        assert selected(example["Service", name]["spec"]["selector"]) == [name]
    for name in ("api", "mcp", "worker-hosted", "worker-gpu", "worker-codex"):
        budget = example["PodDisruptionBudget", name]["spec"]
        assert selected(budget["selector"]["matchLabels"]) == [name]
    paths = example["Ingress", "ingress"]["spec"]["rules"][0]["http"]["paths"]
    routes = {each["path"]: each["backend"]["service"]["name"] for each in paths}
    assert routes == {"/": "modelyard-api", "/mcp": "modelyard-mcp"}
    assert example["PrometheusRule", "api"]["spec"] == yaml.safe_load(ALERTS.read_text())


def test_the_autoscaler_counts_once_each_step_that_its_pool_could_take(example, tmp_path):
    query = example["ScaledObject", "worker-hosted"]["spec"]["triggers"][0]["metadata"]["query"]
    counts = {
        'namespace="team",provider="openrouter",status="queued"': "100",
        'namespace="team",provider="gemini",status="running"': "20",
        'namespace="team",provider="openrouter",status="ready"': "3000",
        'namespace="team",provider="local",status="queued"': "4000",
        'namespace="other",provider="openrouter",status="queued"': "5000",
    }
    series = {f'modelyard_steps{{job="modelyard-api",{of}}}': n for of, n in counts.items()}
    check_queries(tmp_path, [(series, query, "0m", {"{}": 120})])


def container_of(name, workload, resources, secrets):
    pod = pod_of(workload)
    (spec,) = pod["containers"]

    def value_of(variable):
        reference = variable.get("valueFrom", {}).get("secretKeyRef")
        return secrets[reference["name"]][reference["key"]] if reference else variable["value"]

    def probe_of(probe):
        if "exec" in probe:
            return probe["exec"]["command"]
        ports = {port["name"]: port["containerPort"] for port in spec["ports"]}
        return f"http://127.0.0.1:{ports[probe['httpGet']['port']]}{probe['httpGet']['path']}"

    env = {variable["name"]: value_of(variable) for variable in spec["env"]}
    for source in spec.get("envFrom", ()):
        env |= secrets[source["secretRef"]["name"]]
    claims = [each["metadata"] for each in workload["spec"].get("volumeClaimTemplates", ())]
    volumes = {volume["name"]: volume for volume in pod["volumes"] + claims}
    files, writable = {}, []
    for mount in spec["volumeMounts"]:
        if config_map := volumes[mount["name"]].get("configMap"):
            data = resources["ConfigMap", config_map["name"].removeprefix("modelyard-")]["data"]
            for item in config_map["items"]:
                files[f"{mount['mountPath']}/{item['path']}"] = data[item["key"]]
        else:
            writable.append(mount["mountPath"])
    probes = [probe_of(probe) for key, probe in spec.items() if key.endswith("Probe")]
    return Container(name, spec["args"], env, files, writable, probes)


@pytest.mark.anyio
async def test_its_pods_commands_run_a_plan(deploy, provider, tmp_path):
    deployment = stage(deploy, provider, tmp_path)
    config = ("--set-file", f"config={deployment.config_file}")
    resources = render(*EXAMPLE, *config, "--set", "workers[0].providers={openrouter}")
    secrets = {
        "modelyard": {
            "admin-token": ADMIN_TOKEN,
            "database-url": deployment.env["MODELYARD_DATABASE_URL"],
            "redis-url": deployment.redis.url,
        },
        "modelyard-keys": {"OPENROUTER_API_KEY": key_of("openrouter")},
    }
    # A hook runs before anything else of the release exists.
    migration = container_of("migration", resources["Job", "migration"], {}, secrets)
    pods = [
        container_of(name, workload, resources, secrets)
        for (kind, name), workload in resources.items()
        if kind in ("Deployment", "StatefulSet")
    ]
    sidecar = {"http://127.0.0.1:11434": f"{provider.url}/local"}
    running = start(deployment, sidecar, migration, pods)

    asked = deployment.driver(running["api"]).ask(agent="sql-reviewer")
    assert (asked.status, "You review SQL" in str(provider.calls[0].body)) == ("succeeded", True)
    await run_a_plan_and_stop(deployment, running)
