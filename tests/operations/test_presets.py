"""What a provider's own tool adds to a question."""


def test_glm_is_told_that_it_runs_nothing_whatever_its_role(embedded_client, provider):
    run = embedded_client.run("consult_glm", prompt="Write unit tests for the parser.")
    assert run.result["route"]["agent"] == "test-engineer"
    assert "Do not try to run commands" in provider.calls[0].body["messages"][0]["content"]
