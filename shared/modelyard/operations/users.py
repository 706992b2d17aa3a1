"""Manage users, their tokens and their budgets. All but `whoami` are for admins only."""

from pydantic import BaseModel, Field

from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import Strict
from modelyard.domain.callers import Caller, UserRole, UserView
from modelyard.operations.base import NoArguments, Usd
from modelyard.operations.context import UsersContext


class UserRequest(Strict):
    """Names one user."""

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._@+-]{0,127}$")


class AddUserRequest(UserRequest):
    """A new user, with a role and an optional monthly budget."""

    role: UserRole = "member"
    monthly_budget_usd: Usd | None = None


class UpdateUserRequest(UserRequest):
    """A change to a user's role or monthly budget."""

    role: UserRole | None = None
    monthly_budget_usd: Usd | None = None
    unlimited: bool = Field(default=False, description="Remove the monthly budget.")


class Credentials(BaseModel):
    """A user's name and new token. The token cannot be shown again."""

    name: str
    token: str


class UserList(BaseModel):
    """All users, with their budgets and this month's spend."""

    users: list[UserView]


async def add_user(context: UsersContext, caller: Caller, request: AddUserRequest) -> Credentials:
    token = await context.users.add(request.name, request.role, request.monthly_budget_usd)
    return Credentials(name=request.name, token=token)


async def list_users(context: UsersContext, caller: Caller, request: NoArguments) -> UserList:
    return UserList(users=await context.users.views())


async def update_user(
    context: UsersContext, caller: Caller, request: UpdateUserRequest
) -> UserView:
    columns = request.model_dump(include={"role", "monthly_budget_usd"}, exclude_none=True)
    if request.unlimited:
        if request.monthly_budget_usd is not None:
            raise InvalidRequest("give either a monthly budget or unlimited, not both")
        columns["monthly_budget_usd"] = None
    if not columns:
        raise InvalidRequest("nothing to change; give a role, a monthly budget or unlimited")
    return await context.users.update(request.name, **columns)


async def renew_token(context: UsersContext, caller: Caller, request: UserRequest) -> Credentials:
    return Credentials(name=request.name, token=await context.users.renew_token(request.name))


async def revoke_user(context: UsersContext, caller: Caller, request: UserRequest) -> UserView:
    user = await context.users.update(request.name, token_hash=None)
    await context.engine.stop_revoked(user.name)
    return user


class Identity(BaseModel):
    """The user whose token made the request."""

    name: str
    is_admin: bool
    monthly_budget_usd: float | None


async def whoami(context: object, caller: Caller, request: NoArguments) -> Identity:
    return Identity.model_validate(caller, from_attributes=True)
