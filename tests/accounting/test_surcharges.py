"""Under a budget, whatever can raise a call's price is reserved for, or refused by name."""

import pytest

from tests.support.billing import CONFIG, orders

REPORT = "https://example.com/report.pdf"


def with_part(member, part):
    return [part, {"type": "text", "text": orders(member.name, thinks=0)}]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"best_of": 5}, "best_of"),
        ({"service_tier": "priority"}, "service_tier"),
        ({"plugins": [{"id": "web"}]}, "plugins"),
        ({"reasoning": {"effort": "low", "max_tokens": 90_000}}, "reasoning.max_tokens"),
        ({"thinking": {"type": "enabled", "budget_tokens": 90_000}}, "thinking.budget_tokens"),
        ({"models": ["acme/dearer"]}, "models"),
        ({"modalities": ["text", "audio"]}, "modalities"),
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"an_option_of_next_year": True}, "an_option_of_next_year"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_option_with_no_known_price_is_refused_only_under_a_budget(
    join, model, provider, fields, named
):
    refusal = join(100).chat(orders(), **fields)
    assert (refusal.status_code, provider.calls) == (400, [])
    assert named in refusal.json()["error"]["message"]
    assert join().chat(orders(), **fields).is_success
    assert fields.items() <= provider.calls[0].body.items()


def test_what_clients_usually_send_is_taken_under_a_budget(join, model):
    usual = {
        "temperature": 0.2,
        "tools": [{"type": "function", "function": {"name": "read"}}],
        "tool_choice": "auto",
        "reasoning": {"effort": "high"},
        "service_tier": "auto",
        "prompt_cache_key": "session",
        "best_of": None,
    }
    assert join(1).chat(orders(), **usual).is_success


def test_a_field_that_the_config_calls_free_is_not_refused(deploy, provider, model):
    config = CONFIG | {"providers": {"openrouter": {"free_fields": ["transforms"]}}}
    deployment = deploy(config=config, keys=["openrouter"])
    http = deployment.http(deployment.serve())

    def status(model, **fields):
        body = {"model": model, "messages": [{"role": "user", "content": orders()}]}
        return http.post(
            "/v1/chat/completions", json=body | fields | {"max_cost_usd": 5}
        ).status_code

    assert status("thinker", transforms=[]) == 200
    assert status("thinker", mirostat=1) == 400


@pytest.mark.parametrize(
    "part",
    [
        {"type": "file", "file": {"file_data": REPORT}},
        {"type": "image_url", "image_url": {"url": REPORT}},
        {"type": "image_url", "image_url": {"url": f"{REPORT}?as=.png"}},
    ],
    ids=["file", "as an image", "disguised"],
)
def test_a_file_is_reserved_at_what_it_could_hold(join, model, part):
    poor, rich = join(0.1), join(100)
    assert poor.chat(with_part(poor, part), max_tokens=100).status_code == 402
    assert rich.chat(with_part(rich, part)).is_success
    assert rich.booked_usd() == pytest.approx(model.bills[rich.name])


@pytest.mark.parametrize("url", ["https://example.com/cat.JPG?w=9", "data:image/png;base64,AAAA"])
def test_an_image_needs_only_a_small_budget(join, model, url):
    member = join(0.2)
    assert member.chat(
        with_part(member, {"type": "image_url", "image_url": {"url": url}})
    ).is_success


def test_audio_is_refused_under_a_budget_since_it_has_prices_of_its_own(join):
    member = join(100)
    refusal = member.chat(with_part(member, {"type": "input_audio", "input_audio": {}}))
    assert (refusal.status_code, "input_audio" in refusal.text) == (400, True)


def test_a_cache_entry_that_is_kept_for_longer_is_reserved_at_twice_the_price(join, provider):
    member = join(0.7)
    text = {"type": "text", "text": "x" * 100_000, "cache_control": {"type": "ephemeral"}}
    assert member.chat([text], max_tokens=10).status_code == 200
    text["cache_control"]["ttl"] = "1h"
    assert member.chat([text], max_tokens=10).status_code == 402


def test_several_choices_share_what_the_budget_covers(join, model):
    member = join(0.5)
    member.chat(orders(member.name, thinks=100_000), n=4)
    assert 0.45 < model.bills[member.name] <= 0.5
