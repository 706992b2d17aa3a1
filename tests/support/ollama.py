"""Ollama with a small context: scripted, or the real program."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

from aiohttp import web

from tests.support.deployment import ROOT
from tests.support.processes import Process, free_port

MODEL_FILE = ROOT / ".tools" / "smollm2.gguf"
MODEL = "smollm2:latest"
CONTEXT_TOKENS = 4096

_MODELFILE = f'''FROM {MODEL_FILE}
TEMPLATE """{{{{ if .Tools }}}}<|im_start|>system
Tools: {{{{ .Tools }}}}<|im_end|>
{{{{ end }}}}{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER temperature 0
PARAMETER num_thread 1
'''


def ollama(*words, **message):
    """Answers as Ollama does, a word to a token, and drops what it is not told to keep."""

    async def respond(request, seen):
        body = seen.body
        read = sum(len(str(each["content"]).split()) for each in body["messages"])
        if read > CONTEXT_TOKENS and body.get("truncate") is False:
            return web.json_response(
                {"error": "the input length exceeds the context length"}, status=400
            )
        room = CONTEXT_TOKENS - read if body.get("shift") is False else len(words)
        said = words[: min(room, body.get("options", {}).get("num_predict", room))]
        end = {
            "done": True,
            "done_reason": "stop" if said == words else "length",
            "prompt_eval_count": min(read, CONTEXT_TOKENS),
            "eval_count": len(said),
        }
        if not body["stream"]:
            return web.json_response({"message": {"content": "".join(said)} | message} | end)

        lines = [{"message": {"content": word}, "done": False} for word in said]
        lines += [{"message": {"content": ""} | message, "done": False}, {"message": {}} | end]
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        await response.prepare(request)
        text = "".join(f"{json.dumps(line)}\n" for line in lines).encode()
        for start in range(0, len(text), 1000):
            await response.write(text[start : start + 1000])
        return response

    return respond


@contextmanager
def real_ollama(folder):
    """The address of an Ollama that has the test model, on a port of its own and offline."""
    program = shutil.which("ollama")
    assert program, "ollama is not on PATH; docs/development.md says how to get it"
    assert MODEL_FILE.exists(), "the model is missing; run `uv run scripts/get_test_model.py`"
    url = f"http://127.0.0.1:{free_port()}"
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "OLLAMA_HOST": url,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": str(CONTEXT_TOKENS),
    }
    server = Process([program, "serve"], folder / "log", ready="Listening on", env=env)
    try:
        server.wait_until_ready()
        (folder / "Modelfile").write_text(_MODELFILE)
        create = [program, "create", MODEL, "--file", folder / "Modelfile"]
        subprocess.run(create, env=env, check=True, capture_output=True, timeout=120)
        yield url
    finally:
        for runner in server.descendants() if server.alive else ():
            runner.kill()
        server.kill()
