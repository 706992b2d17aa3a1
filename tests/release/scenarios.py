"""The users and runs that a capture makes: each kind of run, in each state that it can be in."""

from tests.release import asking, script
from tests.release.asking import post
from tests.release.recorder import FAIL, HOLD, MODEL
from tests.support.processes import eventually
from tests.support.provider import answer

NEEDS_CONTEXT = answer("I cannot tell.\n\nSTATUS: NEEDS_CONTEXT | which database it is")
# The runs that the release itself cannot bring to success, and what it does with each.
DEAD_ENDS = {
    "consult-blocked": "refused",
    "analysis-no-plan": "refused",
    "rescue-editing-in-flight": "failed",
}


def consult(name, **fields):
    return {"prompt": f"Explain <<{name}>>.", "model": MODEL} | fields


def analysis(name, **fields):
    return {"requirements": f"# Short links\n\nBuild <<{name}>>.", "unattended": True} | fields


def verified(name, **fields):
    return {"prompt": f"Write <<{name}>>.", "execute_with": MODEL} | fields


def council(name, **fields):
    return {"query": f"Should we shard <<{name}>>?", "confidence": "quick"} | fields


def chat(name, model=MODEL, **fields):
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": f"<<{name}>>"},
    ]
    return {"model": model, "messages": messages, "max_tokens": 1000} | fields


def writes(word, file, **fields):
    return {"model": "codex", "write": True, "and": f"Put {word} in {file}."} | fields


CONSULT, VERIFIED, ANALYZE = "/v1/consult", "/v1/consult/verified", "/v1/analyze"
PLANS, COUNCIL, VERIFY, HEALTH = "/v1/plans", "/v1/council", "/v1/verify", "/v1/council/health"
REVIEW, CHALLENGE, RESCUE = (
    f"/v1/codex/{job}" for job in ("review", "adversarial-review", "rescue")
)
CHAT = "/v1/chat/completions"
DEAR = {"model": "dear"}


def add_users(c):
    users = {
        "operator": {"role": "admin"},
        "member": {"monthly_budget_usd": 2.5},
        "spender": {"monthly_budget_usd": 1.5},
        "revoked": {"monthly_budget_usd": 50},
    }
    for name, fields in users.items():
        c.tokens[name] = post(c.http, "/v1/users", {"name": name} | fields)["token"]
        c.users[name] = c.deployment.http(c.server, c.tokens[name])
    c.run(
        "consult-of-revoked-user",
        CONSULT,
        consult("revoked", max_tokens=1000, **DEAR),
        user="revoked",
    )
    post(c.http, "/v1/users/revoked/revoke", {})
    c.run("consult-of-member", CONSULT, consult("member", max_tokens=1000, **DEAR), user="member")
    c.run(
        "consult-of-spender", CONSULT, consult("spender", max_tokens=1000, **DEAR), user="spender"
    )
    name = "plan-over-monthly-budget"
    c.run(name, PLANS, c.plan(name, ("a", "", DEAR), ("b", "a", DEAR)), "waiting", user="member")


def add_consults(c):
    c.each_state("consult", CONSULT, consult)
    name = "consult-continued"
    c.run(name, CONSULT, consult(name, continue_from=c.ids["consult"]))
    name = "consult-with-role"
    c.when(name, answer("It works.\n\nSTATUS: DONE_WITH_CONCERNS | it is untested"))
    c.run(name, CONSULT, consult(name, agent="coder", effort="high", context="Some material."))
    c.when(name := "consult-blocked", answer("No.\n\nSTATUS: BLOCKED | there is no schema"))
    c.run(name, CONSULT, consult(name, agent="coder"), "failed")
    name = "consult-handed-back"
    c.run(name, CONSULT, consult(name, model="opus"))
    name, odd = "consult-odd-text", "NUL \0, é, 日本語, 🙂, 'quotes\", \\u0000, %s and :name"
    c.when(name, answer(f"It has {odd}."))
    c.run(name, CONSULT, consult(name, prompt=f"{odd} <<{name}>>", context=odd))
    c.when(name := "consult-fell-back", FAIL, model="openrouter")
    c.run(name, CONSULT, consult(name, model="deepseek"))
    c.when(name := "consult-past-deadline", HOLD)
    c.run(name, CONSULT, consult(name, prompt=f"{odd} <<{name}>>", deadline_s=0.5), "failed")

    c.each_state("analysis", ANALYZE, analysis)
    c.when(name := "analysis-no-plan", answer("There is no plan."))
    c.run(name, ANALYZE, analysis(name), "failed")

    c.each_state("verified", VERIFIED, verified, stage="spec")
    c.when(name := "verified-second-time", script.verdict(False), stage="spec", times=1)
    c.run(name, VERIFIED, verified(name, verification_criteria="It checks its bounds."))
    c.when(name := "verified-rejected", script.verdict(False), stage="spec")
    c.run(name, VERIFIED, verified(name, max_iterations=1), "failed")
    c.when(name := "verified-needs-context", NEEDS_CONTEXT)
    c.run(name, VERIFIED, verified(name), "waiting")


def add_plans(c):
    tasks = [("a",), ("b", "a"), ("c", "a", {"verify": True}), ("d", "bc")]
    c.run("plan", PLANS, c.plan("plan", *tasks))
    c.when(name := "plan-failed", FAIL, text="/b>>")
    c.run(name, PLANS, c.plan(name, *tasks), "failed")
    name = "plan-cancelled"
    c.cancel(name, PLANS, c.plan(name, *tasks), text="/b>>", done=2)
    name = "plan-handed-back"
    c.run(name, PLANS, c.plan(name, ("a",), ("b", "a", {"model": "opus"}), ("c", "b")), "waiting")
    c.when(name := "plan-needs-context", NEEDS_CONTEXT, text="/b>>")
    c.run(name, PLANS, c.plan(name, ("a",), ("b", "a"), ("c", "b")), "waiting")
    name = "plan-over-cap"
    body = c.plan(name, ("a", "", DEAR), ("b", "a", DEAR), ("c", "b", DEAR), max_cost_usd=1)
    c.run(name, PLANS, body, "waiting")


def add_writing_plans(c):
    c.app.git("branch", "modelyard")  # which makes the (start) step fail
    for name in ("writing-not-started", "writing-start-queued"):
        c.run(name, PLANS, c.writing_plan(name, ("a", "", writes("first", "a.txt"))), "failed")
    c.app.git("branch", "--delete", "modelyard")

    first, last = ("a", "", writes("first", "a.txt")), ("c", "b", writes("last", "c.txt"))
    checked = ("a", "", writes("first", "a.txt", verify=True))
    c.run("writing", PLANS, c.writing_plan("writing", checked, ("b", "a"), last))
    c.when(name := "writing-failed", FAIL, text="/c>>")
    c.run(name, PLANS, c.writing_plan(name, first, ("b", "a"), last), "failed")
    rivals = [(id, "", writes(id, "same.txt")) for id in "ab"]
    name = "writing-conflict"
    c.run(name, PLANS, c.writing_plan(name, *rivals, ("c", "ab", last[2])), "waiting")
    name = "writing-branch-queued"
    c.run(name, PLANS, c.writing_plan(name, *rivals), "waiting")


def add_codex_jobs(c):
    # Codex writes the prompt of its own review, so that has no mark.
    c.each_state("review", REVIEW, c.review, marked=False)
    c.each_state("challenge", CHALLENGE, c.challenge)
    c.when(name := "rescue-failed", FAIL)
    c.run(name, RESCUE, c.rescue(name, effort="low"), "failed")
    c.cancel(name := "rescue-cancelled", RESCUE, c.rescue(name))
    c.run("rescue", RESCUE, c.rescue("rescue"))
    c.run("thread-started", RESCUE, c.rescue("thread-started", "tool"))
    c.run("thread-resumed", RESCUE, c.rescue("thread-resumed", "tool", resume=True))


def add_councils(c):
    c.each_state("council", COUNCIL, council, stage="review", done=3)
    name, evidence = "council-jury", [{"source": "lint", "content": "NUL \0 and é."}]
    extras = {"include_details": True, "include_dissent": True, "evidence": evidence}
    c.run(name, COUNCIL, council(name, verdict_type="binary", **extras))
    c.when(name := "council-partial", FAIL, model="deepseek")
    c.run(name, COUNCIL, council(name))
    c.when(name := "council-partial-is-error", FAIL, model="deepseek")
    c.run(name, COUNCIL, council(name, on_partial="error"), "failed")

    c.each_state("verify", VERIFY, c.verify, stage="chair", done=6)
    name = "verify-read-on-worker"
    c.run(name, VERIFY, c.verify(name, sent=False))
    finding = {"severity": "critical", "description": "Divides by zero.", "location": "app.py:2"}
    c.when(name := "verify-rejects", script.report(finding, verdict="rejected"), stage="chair")
    c.run(name, VERIFY, c.verify(name))
    post(c.http, f"/v1/runs/{c.ids['verify']}/feedback", {"upheld": True})
    post(c.http, f"/v1/runs/{c.ids['verify-rejects']}/feedback", {"upheld": False})

    assert post(c.http, HEALTH, {"tier": "quick"})["ready"]
    c.name_newest("health-ready", "council_health")
    c.when("health", FAIL)
    assert not post(c.http, HEALTH, {"tier": "quick"})["ready"]
    c.name_newest("health-not-ready", "council_health")
    c.forget_troubles()  # every health check has the same name


def add_chats(c):
    post(c.users["operator"], CHAT, chat("chat-with-no-run", "glm"))
    eventually(lambda: "operator" in asking.spend(c.http)["by_user"])
    if c.is_cluster:  # an embedded service has no worker to send a chat to
        post(c.http, CHAT, chat("chat"))
        c.name_newest("chat", "chat")
        c.when(name := "chat-failed", FAIL)
        assert c.http.post(CHAT, json=chat(name)).is_error
        c.name_newest(name, "chat")


def add_runs_in_flight(c):
    name = "rescue-in-flight"
    c.hold(name, RESCUE, c.rescue(name, resume=True))
    name = "rescue-editing-in-flight"
    c.hold(name, RESCUE, c.rescue(name, write=True))
    c.hold(name := "review-in-flight", REVIEW, c.review(name), marked=False)
    c.hold(name := "challenge-in-flight", CHALLENGE, c.challenge(name))
    name = "writing-in-flight"
    tasks = [
        ("a", "", writes("first", "a.txt")),
        ("b", "a", writes("second", "b.txt", verify=True)),
    ]
    c.hold(name, PLANS, c.writing_plan(name, *tasks), text="/b>>", done=2)

    name = "consult-in-flight"
    fields = {"context": f"NUL \0, é and <<{name}/context>>", "effort": "high", "max_tokens": 777}
    c.hold(name, CONSULT, consult(name, continue_from=c.ids["consult-continued"], **fields))
    c.when(name := "consult-fell-back-in-flight", FAIL, model="openrouter")
    c.hold(name, CONSULT, consult(name, model="deepseek", agent="coder"), model="requesty")
    c.when(name := "analysis-in-flight", answer("There is no plan."), times=1)
    c.hold(name, ANALYZE, analysis(name), done=1)
    name = "plan-in-flight"
    body = c.plan(name, ("a",), ("b", "a"), ("c", "a"), ("d", "bc", {"verify": True}))
    c.hold(name, PLANS, body, text="/b>>", done=2)
    name = "verified-in-spec-check"
    c.hold(name, VERIFIED, verified(name, context=f"NUL \0 and <<{name}/context>>"), stage="spec")
    c.when(name := "verified-in-second-try", script.verdict(False), stage="spec", times=1)
    c.hold(name, VERIFIED, verified(name), text="was rejected")
    c.hold(name := "verified-in-quality-check", VERIFIED, verified(name), stage="quality")
    c.when(name := "verified-escalated", script.verdict(False), stage="spec", times=2)
    c.hold(name, VERIFIED, verified(name), stage="spec")

    c.hold(name := "council-before-reviews", COUNCIL, council(name), stage="review", done=3)
    name = "council-before-chairman"
    c.hold(name, COUNCIL, council(name, verdict_type="binary"), stage="chair", done=6)
    c.hold(name := "verify-in-flight", VERIFY, c.verify(name), stage="work")
    name = "verify-read-in-flight"
    c.hold(name, VERIFY, c.verify(name, sent=False), stage="review", done=4)

    # These requests do not return while their calls are held. They fail when the server is killed.
    def leave_waiting(name, kind, path, body):
        c.when(name, HOLD)
        c.callers.submit(c.http.post, path, json=body)
        c.name_newest(name, kind)
        eventually(lambda: any(script.run_of(seen) == name for seen in c.provider.in_flight))

    if c.is_cluster:
        leave_waiting(name := "chat-in-flight", "chat", CHAT, chat(name, stream=True))
    c.when("health", script.respond, times=1)
    leave_waiting("health", "council_health", HEALTH, {"tier": "quick"})
    # This is last, because the release gives git only ten seconds.
    c.hold_git(name := "verify-snapshot-in-flight", VERIFY, c.verify(name, sent=False))


def add_queued_git_steps(c):
    """Queue git steps through a server that has no repository, so that they stay queued."""
    c.serve()
    (conflicted,) = [s for s in c.view("writing-branch-queued")["steps"] if s["id"] == "(branch)"]
    asking.resolve(c.app, conflicted["details"])
    for name in ("writing-start-queued", "writing-branch-queued"):
        post(c.http, f"/v1/runs/{c.ids[name]}/resume", {})
    if c.is_cluster:  # where the worker is still remembered
        c.submit(name := "verify-snapshot-queued", VERIFY, c.verify(name, sent=False))


def add_all(c):
    """Make every user and run on the recorder `c`, and leave all of its processes killed."""
    for add in (
        *(add_users, add_consults, add_plans, add_writing_plans),
        *(add_codex_jobs, add_councils, add_chats, add_runs_in_flight),
    ):
        add(c)
    c.kill_all()
    add_queued_git_steps(c)
    c.kill_all()
