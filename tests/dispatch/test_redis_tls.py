"""A real Redis that speaks only TLS, with a certificate from a private authority."""

import subprocess
import sys
from contextlib import ExitStack

import pytest
import trustme

from tests.support.processes import Process, eventually, free_port
from tests.support.servers import program

# Celery's clients, each on its own: in a whole process, Modelyard's client would refuse first.
_PING_WITH_CELERY = """
import sys
from modelyard.dispatch.celery_app import create_celery

app = create_celery(sys.argv[1])
for connect in (lambda: app.connection().default_channel.client, lambda: app.backend.client):
    try:
        print(connect().ping())
    except Exception as error:
        print(error)
"""


@pytest.fixture
def authority(tmp_path):
    made = trustme.CA()
    made.file = tmp_path / "ca.pem"
    made.cert_pem.write_to_path(made.file)
    return made


@pytest.fixture
def tls_redis(authority, tmp_path):
    """Start Redis with a certificate for this name, and return its URL."""
    with ExitStack() as stack:

        def start(name="127.0.0.1"):
            port, pem = free_port(), tmp_path / "redis.pem"
            authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(pem)
            command = [program("redis-server"), "--bind", "127.0.0.1", "--port", "0", "--save", ""]
            command += ["--tls-port", str(port), "--tls-auth-clients", "no"]
            command += ["--tls-cert-file", pem, "--tls-key-file", pem]
            server = Process(command, tmp_path / "redis.log", "Ready to accept", cwd=tmp_path)
            stack.callback(server.kill)
            server.wait_until_ready()
            return f"rediss://127.0.0.1:{port}/0"

        yield start


def celery_pings(url, **env):
    command = [sys.executable, "-c", _PING_WITH_CELERY, url]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True, timeout=60)
    return done.stdout.splitlines()


@pytest.mark.parametrize("fault", ["unknown authority", "wrong name"])
def test_every_client_refuses_a_certificate_that_it_cannot_trust(
    deploy, tls_redis, authority, fault
):
    if fault == "wrong name":
        url = f"{tls_redis('redis.example')}?ssl_ca_certs={authority.file}"
    else:
        url = tls_redis()
    broker, backend = celery_pings(url)
    assert "CERTIFICATE_VERIFY_FAILED" in broker
    assert "CERTIFICATE_VERIFY_FAILED" in backend

    deployment = deploy()
    flower = deployment.spawn(
        "flower", "--port", str(free_port()), ready="", MODELYARD_REDIS_URL=url
    )
    assert "CERTIFICATE_VERIFY_FAILED" in deployment.cli("worker", MODELYARD_REDIS_URL=url).stderr
    eventually(lambda: "CERTIFICATE_VERIFY_FAILED" in flower.output)


def test_a_cluster_runs_on_a_redis_with_a_private_authority(deploy, tls_redis, authority):
    cluster = deploy(cluster=True)
    # Celery's own spelling, which its manual gives.
    options = f"ssl_ca_certs={authority.file}&ssl_cert_reqs=CERT_REQUIRED"
    cluster.env["MODELYARD_REDIS_URL"] = f"{tls_redis()}?{options}"
    cluster.worker()
    flower = cluster.flower()

    run = cluster.in_process().run_plan(
        *({"id": name, "description": name, "model": "glm"} for name in "ab")
    )

    assert [phase.closed_by for phase in run.phases] == ["callback"]
    assert flower.get("/api/queues/length").json()["active_queues"]


def test_the_authority_can_also_come_from_the_environment(tls_redis, authority):
    assert celery_pings(tls_redis(), SSL_CERT_FILE=str(authority.file)) == ["True", "True"]


def test_another_projects_celery_variables_do_not_move_the_queues(tls_redis, authority):
    elsewhere = dict.fromkeys(["CELERY_BROKER_URL", "CELERY_RESULT_BACKEND"], "memory://")
    url = f"{tls_redis()}?ssl_ca_certs={authority.file}"
    assert celery_pings(url, **elsewhere) == ["True", "True"]


@pytest.mark.parametrize(
    ("scheme", "options", "cause"),
    [
        ("rediss", "ssl_cert_reqs=yes", "ssl_cert_reqs must be required or none"),
        ("rediss", "ssl_ca_certs=/no/such.pem", "ssl_ca_certs names /no/such.pem"),
        ("redis", "ssl_cert_reqs=required", "must start with rediss://"),
    ],
)
def test_a_mistaken_tls_option_is_refused_by_name(deploy, tls_redis, scheme, options, cause):
    url = f"{tls_redis().replace('rediss', scheme)}?{options}"
    assert cause in deploy().cli("worker", MODELYARD_REDIS_URL=url).stderr
