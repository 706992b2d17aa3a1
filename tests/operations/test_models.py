"""The list of models says who would answer."""


def listed(client):
    return {model.id: model for model in client.call("list_available_models").data}


def test_a_model_that_another_would_answer_for_names_that_one_and_the_cause(deploy):
    client = deploy(keys=["openrouter"]).in_process()
    status = listed(client)["copilot"].status
    assert status.startswith(f"{client.ask('copilot').result['model']} answers instead")
    assert "COPILOT_GITHUB_TOKEN" in status


def test_every_model_is_answered_as_the_list_says(deploy, provider):
    provider.serve_local("phi")
    client = deploy(keys=["gemini"]).in_process()
    client.call("list_local_models")
    models = listed(client)
    del models["auto"]
    for name, model in models.items():
        answered = client.ask(name).result.get("model")
        assert answered == (model.name if model.available else None), name
    assert client.ask("opus", unattended=True).result["model"] in models["opus"].status
