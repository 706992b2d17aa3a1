"""The roles that a model can be given, and which one suits a task."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from modelyard.base.errors import ConfigError, InvalidRequest
from modelyard.base.parsing import parse_toml
from modelyard.domain.tasks import TaskType

BUILT_IN_FOLDER = Path(__file__).with_name("builtin")
FRONT_MATTER_FENCE = "+++"
VERIFIER = "verifier"

# These judge or describe work instead of doing it, so a task's type alone never selects one.
ADVISORY_ROLES = frozenset(
    {"api-reviewer", "code-reviewer", "explorer", "performance-reviewer", "product-analyst"}
)
# Other routers split these roles by complexity or by model, and their plans use those names.
ROLE_ALIASES = frozendict(
    {"coder-codex": "coder", "debugger-expert": "debugger", "test-engineer-simple": "test-engineer"}
)


@dataclass(frozen=True, slots=True)
class Role:
    """A system prompt and the tasks it suits. With no task types it is only chosen by name."""

    name: str
    purpose: str
    task_types: tuple[TaskType, ...]
    min_complexity: int
    max_complexity: int
    prefers: str | None
    prompt: str


class _FrontMatter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    purpose: str = ""
    task_types: tuple[TaskType, ...] = ()
    min_complexity: int = Field(default=0, ge=0, le=10, strict=True)
    max_complexity: int = Field(default=10, ge=0, le=10, strict=True)
    prefers: str | None = None

    @model_validator(mode="after")
    def _range_is_in_order(self) -> Self:
        if self.min_complexity > self.max_complexity:
            raise ValueError("min_complexity is above max_complexity")
        return self


def load_roles(extra_folder: Path | None = None) -> dict[str, Role]:
    """The built-in roles by name; each NAME.md in `extra_folder` adds or replaces one."""
    roles: dict[str, Role] = {}
    for folder in (BUILT_IN_FOLDER, extra_folder):
        if folder is not None:
            for path in _role_files(folder):
                roles[path.stem] = _read_role(path, replaced=roles.get(path.stem))
    return roles


def select_role(
    roles: Mapping[str, Role], task_type: TaskType, complexity: int, intent_role: str | None
) -> Role | None:
    """The intent's role if it serves this type, else the narrowest range that fits, else none."""
    # The type is checked because a caller may have overridden the one that the intent implied.
    serving = [r for r in roles.values() if task_type in r.task_types and r.name != VERIFIER]
    for role in serving:
        if role.name == intent_role:
            return role
    fitting = [
        role
        for role in serving
        if role.min_complexity <= complexity <= role.max_complexity
        and role.name not in ADVISORY_ROLES
    ]
    return min(fitting, key=lambda role: role.max_complexity - role.min_complexity, default=None)


def _role_files(folder: Path) -> list[Path]:
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise ConfigError(
            f"cannot read the roles folder {folder}: {error.strerror}; "
            "create it, or name a readable folder"
        ) from error
    # Editors and macOS leave hidden companions such as `._coder.md` beside real files.
    return [path for path in paths if path.match("[!.]*.[mM][dD]")]


def _read_role(path: Path, replaced: Role | None) -> Role:
    header, prompt = _split_front_matter(path, _read_text(path))
    if not prompt:
        raise _bad_file(path, "it has no prompt", "write the role's instructions in it")
    if header is None and replaced is not None:
        return replace(replaced, prompt=prompt)
    return Role(name=path.stem, prompt=prompt, **dict(_parse_front_matter(path, header or "")))


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise _bad_file(path, "it is not UTF-8", "save it as UTF-8") from error
    except OSError as error:
        raise _bad_file(path, str(error.strerror), "make it a readable file") from error


def _split_front_matter(path: Path, text: str) -> tuple[str | None, str]:
    first, *lines = text.strip().split("\n")
    marks = [line.strip() for line in lines]
    if first.strip() == "---" and "---" in marks:
        raise _bad_file(path, "its front matter is between --- lines", "use TOML between +++ lines")
    if first.strip() != FRONT_MATTER_FENCE:
        return None, text.strip()
    if FRONT_MATTER_FENCE not in marks:
        raise _bad_file(path, "its front matter never ends", "close it with a +++ line")
    end = marks.index(FRONT_MATTER_FENCE)
    return "\n".join(lines[:end]), "\n".join(lines[end + 1 :]).strip()


def _parse_front_matter(path: Path, header: str) -> _FrontMatter:
    try:
        # The newline stands for the opening fence, so that errors give the file's line numbers.
        return _FrontMatter.model_validate(
            parse_toml("\n" + header, "its front matter is not TOML")
        )
    except InvalidRequest as error:
        raise ConfigError(f"cannot load the role in {path}: {error}") from None
    except ValidationError as error:
        cause = "; ".join(
            f"{problem['loc'][0]}: {problem['msg']}" if problem["loc"] else problem["msg"]
            for problem in error.errors()
        )
        remedy = f"correct the front matter, whose keys are {', '.join(_FrontMatter.model_fields)}"
        raise _bad_file(path, cause, remedy) from error


def _bad_file(path: Path, cause: str, remedy: str) -> ConfigError:
    return ConfigError(f"cannot load the role in {path}: {cause}; {remedy}")
