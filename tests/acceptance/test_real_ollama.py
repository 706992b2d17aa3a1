"""The real Ollama, with a context of 4,096 tokens. docs/development.md says how to get it."""

import openai
import pytest

from tests.support.deployment import ADMIN_TOKEN
from tests.support.driver import outcomes, task
from tests.support.ollama import MODEL, real_ollama

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(600)]

QUESTION = "What is the capital of France?"
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]


def filler(tokens):
    return " cat" * tokens


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with real_ollama(tmp_path_factory.mktemp("ollama")) as address:
        yield address


@pytest.fixture
def chat(deploy, url):
    server = deploy(keys=()).serve(LOCAL_MODEL_BASE_URL=url)
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=ADMIN_TOKEN, max_retries=0) as client:
        yield client.chat.completions


@pytest.mark.parametrize("name", ["local", "mine"])
def test_what_fits_is_answered_and_what_does_not_goes_on(deploy, url, name):
    config = {
        "providers": {name: {"base_url": f"{url}/v1"}},
        "models": {"first": {"chain": [f"{name}:{MODEL}", "glm:glm-5.1"]}},
    }
    driver = deploy(config=config).in_process(LOCAL_MODEL_BASE_URL=url)
    assert "Paris" in driver.ask("first", QUESTION, max_tokens=32_000).result["output"]
    assert outcomes(driver.ask("first", context=filler(5000))) == ["too_long", "ok"]
    planned = driver.run_plan(task("a", model="first") | {"description": filler(5000)})
    assert outcomes(planned) == ["too_long", "ok"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_chat_whose_history_does_not_fit_is_an_error(chat, stream):
    turns = [("user", filler(12_000)), ("assistant", "I see."), ("user", QUESTION)]
    messages = [{"role": role, "content": text} for role, text in turns]
    with pytest.raises(openai.APIStatusError, match="OLLAMA_CONTEXT_LENGTH"):
        chat.create(model="local", messages=messages, stream=stream, max_tokens=8)


def test_a_chat_with_tools_in_its_history_is_answered_whole_and_streamed(chat):
    call = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    messages = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "sunny"},
        {"role": "user", "content": QUESTION},
    ]
    asked = {"model": "local", "messages": messages, "tools": TOOLS, "max_tokens": 12}
    with chat.stream(**asked) as events:
        streamed = events.get_final_completion().choices[0].message.content
    assert "Paris" in streamed
    assert chat.create(**asked).choices[0].message.content == streamed


def test_an_answer_stops_where_it_would_push_the_prompt_out(deploy, url):
    config = {"providers": {"local": {"body": {"options": {"num_ctx": 1024}}}}}
    driver = deploy(keys=(), config=config).in_process(LOCAL_MODEL_BASE_URL=url)
    story = "Write a long story about a dog."
    overhead = driver.ask("local", story, max_tokens=1).steps[0].attempts[0].input_tokens
    run = driver.ask("local", story, context=filler(1024 - overhead - 24), max_tokens=32_000)
    (attempt,) = run.steps[0].attempts
    assert (attempt.outcome, attempt.output_tokens > 0) == ("too_long", True)
    assert attempt.input_tokens + attempt.output_tokens <= 1024 + 1


def test_an_answer_that_reaches_its_own_limit_is_only_cut_short(deploy, url):
    driver = deploy(keys=()).in_process(LOCAL_MODEL_BASE_URL=url)
    run = driver.run("consult_local", prompt="Write a long story about a dog.", max_tokens=5)
    assert outcomes(run)[0] == "ok"
    assert run.steps[0].attempts[0].output_tokens == 5
