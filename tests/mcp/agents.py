"""The real Codex CLI and Claude Code, set up by `modelyard connect`, with a scripted model."""

import json
import subprocess
from pathlib import Path

from tests.support import codex
from tests.support.provider import stream
from tests.support.servers import program


def printed_by_connect(laptop, *arguments, **variables):
    ran = laptop.cli("connect", *arguments, **variables)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def drive_codex(laptop, options, tools, **variables):
    """Have it call each (name, arguments), and return the results as its model saw them."""
    own = codex.codex_config(laptop.folder, laptop.provider)["providers"]["codex"]["env"]
    printed = printed_by_connect(laptop, "codex", *options, **variables)
    with Path(own["CODEX_HOME"], "config.toml").open("a") as config:
        config.write(printed)
    laptop.provider.always("codex:", codex.calls("modelyard", *tools))
    command = [program("codex"), "exec", "--skip-git-repo-check", "-c", "approval_policy=never"]
    if "\nurl = " in printed:  # on a busy machine, a reply can take more than Codex's one second
        command += ["-c", "mcp_optional_startup_grace_ms=30000"]
    _run(laptop, [*command, "--disable", "unbounded_connection_retries", "Go."], own | variables)
    items = _last_request(laptop, "codex")["input"]
    return [str(item["output"]) for item in items if item["type"] == "function_call_output"]


def drive_claude_code(laptop, options, tools, **variables):
    own = {
        "ANTHROPIC_BASE_URL": f"{laptop.provider.url}/claude",
        "ANTHROPIC_API_KEY": "scripted-key",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
    }
    adding = printed_by_connect(laptop, "claude-code", *options, **variables)
    _run(laptop, ["sh", "-c", adding], own | variables)
    laptop.provider.always("claude:", _claude_calls(tools))
    command = [program("claude"), "-p", "Go.", "--allowedTools", "mcp__modelyard"]
    _run(laptop, command, own | variables)
    return [str(result["content"]) for result in _tool_results(_last_request(laptop, "claude"))]


def _run(laptop, command, variables):
    ran = subprocess.run(
        command,
        env=laptop.environment(**variables),
        cwd=laptop.folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr


def _last_request(laptop, agent):
    return [call for call in laptop.provider.calls if call.provider == agent][-1].body


def _tool_results(body):
    contents = (message["content"] for message in body["messages"])
    blocks = (block for content in contents if isinstance(content, list) for block in content)
    return [block for block in blocks if block["type"] == "tool_result"]


def _claude_calls(tools):
    async def respond(request, seen):
        if (done := len(_tool_results(seen.body))) == len(tools):
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}
            return await _claude_turn(block, delta, "end_turn")(request, seen)
        name, arguments = tools[done]
        block = {"type": "tool_use", "id": f"c{done}", "name": f"mcp__modelyard__{name}"}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        return await _claude_turn(block | {"input": {}}, delta, "tool_use")(request, seen)

    return respond


def _claude_turn(block, delta, stop_reason):
    usage = {"input_tokens": 10, "output_tokens": 5}
    message = {"type": "message", "role": "assistant", "content": [], "usage": usage}
    events = [
        {"type": "message_start", "message": message | {"id": block.get("id", "last")}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
        {"type": "message_stop"},
    ]
    return stream(*(f"event: {event['type']}\ndata: {json.dumps(event)}" for event in events))
