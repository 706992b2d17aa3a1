import secrets

import pytest

from tests.support.billing import CONFIG, BillingModel
from tests.support.deployment import Deployment


class Member:
    """A new member of a team, with clients of their own."""

    def __init__(self, deployment, server, budget_usd):
        self.name = secrets.token_hex(4)
        self.admin = deployment.driver(server)
        self.token = self.admin.call(
            "add_user", name=self.name, monthly_budget_usd=budget_usd
        ).token
        self.http = deployment.http(server, self.token)
        self.driver = deployment.driver(server, self.token)

    def chat_body(self, content, **fields):
        return {"model": "thinker", "messages": [{"role": "user", "content": content}]} | fields

    def chat(self, content, **fields):
        return self.http.post("/v1/chat/completions", json=self.chat_body(content, **fields))

    def stream(self, content, **fields):
        body = self.chat_body(content, stream=True, **fields)
        return self.http.stream("POST", "/v1/chat/completions", json=body)

    def booked_usd(self, admin=None):
        spent = (admin or self.admin).call("router_stats").spend.by_user.get(self.name)
        return spent.cost_usd if spent else 0


@pytest.fixture
def model(provider):
    billing = BillingModel()
    provider.always("", billing)
    return billing


@pytest.fixture(scope="module")
def team(tmp_path_factory, scripted_provider):
    with Deployment(tmp_path_factory.mktemp("team"), scripted_provider, config=CONFIG) as made:
        made.server = made.serve()
        yield made


@pytest.fixture
def join(team):
    return lambda budget_usd=None: Member(team, team.server, budget_usd)
