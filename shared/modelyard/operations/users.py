"""Let people in, set what they may spend, and shut them out again. Admins only."""

from pydantic import BaseModel, Field

from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import Strict
from modelyard.domain.callers import Caller, UserRole, UserView
from modelyard.operations.base import NoArguments, Usd
from modelyard.operations.context import UsersContext


class UserRequest(Strict):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._@+-]{0,127}$")


class AddUserRequest(UserRequest):
    role: UserRole = "member"
    monthly_budget_usd: Usd | None = None


class UpdateUserRequest(UserRequest):
    role: UserRole | None = None
    monthly_budget_usd: Usd | None = None
    unlimited: bool = Field(False, description="Remove the monthly budget.")


class Credentials(BaseModel):
    name: str
    token: str


class UserList(BaseModel):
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
    return await context.users.update(request.name, token_hash=None)


class Identity(BaseModel):
    name: str
    is_admin: bool
    monthly_budget_usd: float | None


async def whoami(context: object, caller: Caller, request: NoArguments) -> Identity:
    return Identity.model_validate(caller, from_attributes=True)
