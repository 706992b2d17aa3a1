"""The dashboard, in headless Chromium."""

import re

from playwright.sync_api import expect

from tests.support.driver import task
from tests.support.processes import eventually
from tests.support.provider import Hold, answer, error

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


def step(page, id):
    return page.locator(f'[role=option][data-key="{id}"]')


def panel(page):
    return page.get_by_role("complementary", name="Step")


def status(page):
    return page.locator("dd > .badge")


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def confirm(page, verb):
    page.get_by_role("dialog").get_by_role("button", name=verb).click()


def test_a_wrong_token_is_refused_and_signing_out_forgets_the_right_one(visit):
    expect(visit(token="wrong").get_by_role("alert")).to_contain_text("token")
    page = visit()
    page.get_by_role("button", name="Sign out").click()
    page.reload()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_member_sees_only_their_own_runs_until_they_are_revoked(visit, site, admin):
    token = admin.call("add_user", name="backend").token
    site.driver(site.server, token).ask(prompt="A member's question")
    private = admin.ask(prompt="An admin's question")
    page = visit(token=token)
    expect(page.locator("tbody a")).to_have_text(["A member's question"])
    page.goto(f"{site.server.url}/#/runs/{private.id}")
    expect(page.get_by_role("alert")).to_contain_text("there is no run")
    page.get_by_role("link", name="Runs").click()
    admin.call("revoke_user", name="backend")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    expect(page.get_by_text("A member's question")).to_have_count(0)


def test_the_picture_follows_a_run_and_its_steps_can_be_walked_by_keyboard(visit, admin, provider):
    provider.on("", held := Hold(answer("the second answer")), task="do b.")
    run_id = admin.start_plan(task("a"), task("b", "a"), task("c", "a", "b"))
    page = visit(f"/runs/{run_id}")
    expect(step(page, "b")).to_contain_text("running")
    expect(step(page, "a")).to_contain_text(re.compile(r"deepseek.*\d m?s · \$0\.0+[1-9]"))
    assert page.locator(".graph .all").get_attribute("d").count("M") == 3
    page.get_by_label("Find a step").press("Tab")
    page.keyboard.press("ArrowRight")
    held.release()
    expect(status(page)).to_have_text("succeeded")
    expect(panel(page).get_by_label("Output")).to_have_text("the second answer")
    expect(step(page, "b")).to_be_focused()


def test_what_models_and_people_wrote_is_shown_as_text(visit, admin, provider):
    provider.on("", error(400, MARKUP), answer(MARKUP))
    admin.run_plan(task("x") | {"id": MARKUP, "title": MARKUP})
    page = visit()
    page.get_by_role("link", name=MARKUP).click()
    expect(panel(page).get_by_label("Output")).to_have_text(MARKUP)
    expect(page.locator(".attempt").first).to_contain_text(MARKUP)
    expect(page.locator("main img, main b")).to_have_count(0)


def test_a_cancelled_run_is_resumed(visit, admin, provider):
    provider.on("", Hold(), task="do a.")
    page = visit(f"/runs/{admin.start_plan(task('a'))}")
    eventually(lambda: provider.calls)
    page.get_by_role("button", name="Cancel run").click()
    confirm(page, "Cancel run")
    expect(status(page)).to_have_text("cancelled")
    page.get_by_role("button", name="Resume").click()
    confirm(page, "Resume")
    expect(status(page)).to_have_text("succeeded")


def test_a_failure_is_no_output_and_is_mended_with_context_or_an_output(visit, admin, provider):
    provider.on("", error(400, "too vague"), error(400, "too vague"), task="do a.")
    run = admin.run_plan(task("a"), task("b", "a", model="opus"), task("c", "b"))
    page = visit(f"/runs/{run.id}")
    expect(panel(page).locator(".notice")).to_contain_text("too vague")
    expect(panel(page).get_by_label("Output", exact=True)).to_have_count(0)
    for id, state, field in [("a", "failed", "more context"), ("b", "handed back", "Your output")]:
        step(page, id).filter(has_text=state).click()
        page.get_by_role("button", name="Give output or context").click()
        page.get_by_label(field).fill(f"typed for {id}")
        confirm(page, "Resume")
    expect(status(page)).to_have_text("succeeded")
    assert "typed for a" in provider.calls_for("do a.")[-1].text
    assert "typed for b" in provider.calls_for("do c.")[-1].text


def test_a_failed_council_draft_is_offered_a_retry_and_no_output(visit, admin, provider):
    provider.always("", error(400, "no such model"))
    page = visit(f"/runs/{admin.run('consult_council', query='Shard it?').id}")
    step(page, "draft-1").click()
    expect(panel(page).locator(".attempt").first).to_contain_text("no such model")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    expect(page.get_by_role("button", name="Give output or context")).to_have_count(0)


def test_an_output_with_context_is_refused_and_what_was_typed_is_kept(visit, admin):
    page = visit(f"/runs/{admin.run_plan(task('a', model='opus')).id}")
    page.get_by_role("button", name="Give output or context").click()
    page.get_by_label("Your output").fill("mine")
    page.get_by_label("more context").fill("a hint")
    confirm(page, "Resume")
    expect(page.get_by_role("dialog")).to_contain_text("both an output and context")
    expect(page.get_by_label("Your output")).to_have_value("mine")


def test_a_consult_that_was_handed_back_says_so_and_offers_no_resume(visit, admin):
    page = visit(f"/runs/{admin.ask('opus').id}")
    expect(page.get_by_label("Report")).to_contain_text("Handed back")
    expect(panel(page).get_by_label("What was asked")).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("Resume|Give output"))).to_have_count(0)


def test_a_run_at_its_cap_goes_on_under_a_higher_one(visit, admin):
    page = visit(f"/runs/{admin.run_plan(task('a'), max_cost_usd=0).id}")
    expect(step(page, "a")).to_contain_text("over budget")
    page.get_by_role("button", name="Resume").click()
    page.get_by_label("New cap").fill("1e12")
    confirm(page, "Resume")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("max_cost_usd")
    page.get_by_label("New cap").fill("2.5")
    confirm(page, "Resume")
    expect(status(page)).to_have_text("succeeded")
    expect(page.get_by_text("of $2.50")).to_be_visible()


def test_among_thousands_of_steps_one_is_found_by_status_or_by_name(visit, admin):
    held_up = [task(f"s{number}", "gate") for number in range(2000)]
    run = admin.run_plan(*held_up, task("gate", model="opus"))
    page = visit(f"/runs/{run.id}?step=s5")
    expect(page.locator("[role=option]")).to_have_count(2001)
    page.locator("button", has_text="1 handed back").click()
    expect(page.locator(".step:not(.faded)")).to_have_attribute("data-key", "gate")
    page.keyboard.press("Enter")
    page.locator("input[type=search]").fill("s1999")
    page.keyboard.press("Enter")
    expect(page.locator("aside h2")).to_have_text("s1999")
    expect(step(page, "s1999")).to_be_in_viewport()


def test_spend_success_breakers_and_workers_are_shown(visit, site, admin, provider):
    token = admin.call("add_user", name="ci").token
    ci = site.driver(site.server, token)
    provider.on("gemini:", answer("hi", prompt_tokens=100_000), *[error(500)] * 3)
    paid, *_ = (ci.ask("gemini:gemini-3.1-pro-preview") for _ in range(4))
    admin.ask()
    page = visit("/spend")
    expect(row(page, "gemini:gemini-3.1-pro")).to_contain_text(f"${paid.cost_usd:.4f}25%4")
    expect(page.get_by_label("By person").locator("tbody td.wide")).to_contain_text(["ci", "admin"])
    expect(page.get_by_label("By day").get_by_role("img")).to_have_count(31)
    page.get_by_label("Period").select_option("7")
    expect(page.get_by_label("By day").get_by_role("img")).to_have_count(7)
    page.get_by_role("link", name="Health").click()
    expect(row(page.get_by_label("Breakers"), "gemini").locator(".badge")).to_have_text("open")
    expect(row(page.get_by_label("Workers"), "openrouter").locator(".badge")).to_have_text("alive")


def test_an_outage_is_announced_and_the_page_recovers(visit, admin):
    page = visit()
    expect(page.get_by_role("heading", name="Runs")).to_be_visible()
    page.context.set_offline(True)
    page.get_by_label("Status").select_option("succeeded")
    expect(page.get_by_role("alert")).to_contain_text("may be out of date")
    admin.ask(prompt="Asked meanwhile")
    page.context.set_offline(False)
    expect(page.get_by_role("link", name="Asked meanwhile")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
