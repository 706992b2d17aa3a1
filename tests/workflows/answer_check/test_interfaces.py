import json

import pytest
from mcp.shared.exceptions import MCPError

from tests.support.answer_check import CODE, FAIL, PASS, WORK, script
from tests.support.provider import answer


@pytest.mark.anyio
async def test_mcp_offers_the_loop_with_progress_and_the_roles_as_prompts(
    shared_embedded, provider
):
    script(provider, FAIL, PASS)
    progress = []

    async def on_progress(figure, total, message):
        progress.append((figure, message))

    async with shared_embedded.mcp_http(shared_embedded.server) as client:
        arguments = {"prompt": WORK, "execute_with": "openrouter", "execute_model": "qwen"}
        result = await client.call_tool(
            "persistent_consult", arguments, progress_callback=on_progress
        )
        roles = (await client.call_tool("list_agent_templates", {})).structured_content["roles"]
        prompts = (await client.list_prompts()).prompts
        debugger = await client.get_prompt("debugger", {"task": "It hangs."})
        with pytest.raises(MCPError, match="did you mean 'debugger'"):
            await client.get_prompt("debuger")

    assert result.structured_content["result"]["verified"] is True
    assert result.content[0].text.startswith("## Verified after 2 iterations")
    assert "no overflow check" in result.content[0].text
    figures = [figure for figure, _ in progress]
    assert figures == sorted(set(figures))
    assert "answer: iteration 2" in [message for _, message in progress]
    assert len(roles) == 14
    assert [prompt.name for prompt in prompts] == [role["name"] for role in roles]
    assert "Red flags" in debugger.messages[0].content.text
    assert debugger.messages[0].content.text.endswith("It hangs.")


@pytest.mark.parametrize(("gate", "code"), [(PASS, 0), (FAIL, 1), (answer("Looks good"), 3)])
def test_the_exit_code_of_ask_says_whether_the_answer_was_verified(deploy, provider, gate, code):
    script(provider, gate)
    done = deploy().cli("ask", "--verify", "-m", "deepseek", WORK)
    assert (done.returncode, done.stdout) == (code, "" if gate is FAIL else CODE + "\n")
    assert CODE in done.stdout + done.stderr
    assert ("Not verified" in done.stderr) == bool(code)


def test_the_cli_gives_a_waiting_task_its_context(deploy, provider):
    deployment = deploy()
    provider.on("", answer("STATUS: NEEDS_CONTEXT | unclear\nNEEDED: the currency"))
    script(provider, PASS)
    plan = deployment.folder / "plan.yaml"
    plan.write_text(f"tasks:\n- id: a\n  description: {WORK}\n  model: deepseek\n  verify: yes\n")
    waiting = deployment.cli("plan", plan, "--run", "--json")
    assert waiting.returncode == 3
    done = deployment.cli("runs", "resume", json.loads(waiting.stdout)["id"], "--context", "a=EUR")
    assert done.returncode == 0
    assert "Verified after" in done.stdout
