"""Collect the names that users depend on, from the command, a running server and the chart."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor

from tests.release.asking import get, post
from tests.support.deployment import ROOT


def of_everything(deployment):
    """Each command, tool, route, reply, metric and chart, with the sorted names that it holds."""
    server = deployment.serve()
    lean_server = deployment.serve("--http", "--tools", "lean", command="mcp")
    http = deployment.http(server)
    found = {
        **_commands(deployment),
        **asyncio.run(_tools(deployment, server, "tool")),
        **asyncio.run(_tools(deployment, lean_server, "lean tool")),
        **_routes(http),
        **_metrics(http),
        **_helm_values(),
    }
    return {owner: sorted(set(found[owner])) for owner in sorted(found)}


def _commands(deployment):
    def help_for(words):
        done = deployment.cli(*words, "--help")
        assert done.returncode == 0, done.stderr
        return done.stdout

    found, level = {}, [()]
    with ThreadPoolExecutor(2) as pool:
        while level:
            helps, level = zip(level, pool.map(help_for, level), strict=True), []
            for words, text in helps:
                options, _, commands = text.partition("\nOptions:")[2].partition("\nCommands:")
                # An option's spellings start its line, and two spaces part them from its help.
                spellings = " ".join(re.findall(r"^  (-.*?)(?:  |$)", options, flags=re.M))
                flags = re.findall(r"(?<!\S)--?\w[\w-]*", spellings)
                found[" ".join(["command modelyard", *words])] = flags
                level += [(*words, name) for name in re.findall(r"^  (\S+)", commands, flags=re.M)]
    return found


async def _tools(deployment, server, label):
    async with deployment.mcp_http(server) as client:
        listed = await client.list_tools()
    return {f"{label} {tool.name}": _fields(tool.input_schema) for tool in listed.tools}


def _routes(http):
    document, found = get(http, "/openapi.json"), {}

    def fields_of(message):
        schema = message.get("content", {}).get("application/json", {}).get("schema", {})
        return _fields(schema, document)

    for path, methods in document["paths"].items():
        for method, route in methods.items():
            name = f"{method.upper()} {path}"
            parameters = [parameter["name"] for parameter in route.get("parameters", ())]
            found[f"route {name}"] = parameters + fields_of(route.get("requestBody", {}))
            found[f"reply {name}"] = fields_of(route["responses"].get("200", {}))
    return found


def _metrics(http):
    """Each metric's labels. One call to a model gives the counters their first samples."""
    post(http, "/v1/consult", {"prompt": "Hello.", "model": "openrouter:acme/writer"}, wait=50)
    text = http.get("/metrics").text
    found = {f"metric {name}": [] for name in re.findall(r"^# TYPE (\S+)", text, flags=re.M)}
    for name, labels in re.findall(r"^(\w+)\{(.*)\}", text, flags=re.M):
        found.setdefault(f"metric {name}", []).extend(re.findall(r'(\w+)="', labels))
    return found


def _helm_values():
    schema = json.loads((ROOT / "deploy/helm/modelyard/values.schema.json").read_text())
    return {"helm values": _fields(schema)}


def _fields(schema, document=None, followed=()):
    """The dotted path of each property in a JSON schema, whatever its definitions are called."""
    if not isinstance(schema, dict):
        return []
    document, found = document or schema, []
    if (reference := schema.get("$ref")) and reference not in followed:
        target = document
        for key in reference.split("/")[1:]:
            target = target[key]
        found += _fields(target, document, (*followed, reference))
    alternatives = [each for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key, ())]
    for part in (schema.get("items"), schema.get("additionalProperties"), *alternatives):
        found += _fields(part, document, followed)
    for name, part in schema.get("properties", {}).items():
        found += [name, *(f"{name}.{inner}" for inner in _fields(part, document, followed))]
    return found
