"""The shapes of the lookup routes' requests and replies, as the OpenAPI description gives them."""

from dataclasses import fields
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from search_spaces import L2, SOCS, Problem
from search_spaces.problem import CHOICES, MAX_DIMENSION
from search_spaces.registry import DEFAULT_FAMILY, kernel_and_family_names

MAX_BATCH = 1000
MAX_PAGE = 1000

_EXAMPLE: dict[str, Any] = {"soc": "Ascend910B3", "m": 1024, "n": 576, "k": 6144}
_SIDE = {"type": "integer", "minimum": 1, "maximum": MAX_DIMENSION}
_QUESTION: dict[str, dict[str, Any]] = {
    "soc": {"type": "string", "enum": list(SOCS)},
    **{
        item.name: {"type": "string", "enum": list(dict.fromkeys(CHOICES[item.name].values()))}
        if item.type is str
        else ({"type": "boolean"} if item.type is bool else _SIDE)
        for item in fields(Problem)
    },
    "kernel": {"type": "string", "examples": kernel_and_family_names(), "default": DEFAULT_FAMILY},
    "l2": {"type": "string", "enum": ["cold", "warm"], "default": "cold"},
    "max_cores": {"type": "integer", "minimum": 1},
    "native": {"type": "boolean"},
}
QUESTION_PARAMETERS = [
    {"name": name, "in": "query", "schema": schema}
    | ({"required": True, "example": _EXAMPLE[name]} if name in _EXAMPLE else {})
    for name, schema in _QUESTION.items()
]
"""`Question.parse` reads these itself, with the spellings and the messages of the command line."""
_ITEM: dict[str, Any] = {"type": "object", "properties": _QUESTION | {"calls": _SIDE}}


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Batch(_Request):
    """Each problem holds the parameters of `GET /v1/tiling`, and may say how many `calls` it stands for."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"problems": [_EXAMPLE]}]})

    problems: list[Any] = Field(max_length=MAX_BATCH, json_schema_extra={"items": _ITEM})
    soc: str | None = Field(None, description="This and the following hold for problems that give none.")
    kernel: str | None = None
    l2: str | None = None
    max_cores: int | None = None
    native: bool | None = None
    count: bool = Field(
        True, description="False leaves the demand alone, for a client that reports it apart."
    )


class DemandReport(_Request):
    """Each problem is as in a batch."""

    id: str = Field(max_length=64, description="A report that is sent again with the same id counts once.")
    soc: str = Field(examples=[_EXAMPLE["soc"]])
    max_cores: int | None = None
    problems: list[Any] = Field(max_length=MAX_BATCH, json_schema_extra={"items": _ITEM})


class SocQuery(_Request):
    soc: str = Field(examples=[_EXAMPLE["soc"]])
    max_cores: int | None = Field(None, ge=1)


class SnapshotQuery(SocQuery):
    ranges: bool = Field(True, description="False leaves out the ranges of M, and any wait for them.")


class DemandQuery(_Request):
    soc: str | None = None
    max_cores: int | None = Field(None, ge=1, description="With `soc`: what was asked under this core limit.")
    limit: int = Field(100, ge=1, le=MAX_PAGE)


class ListQuery(DemandQuery):
    offset: int = Field(0, ge=0, le=MAX_DIMENSION)
    kernel: str | None = Field(None, description="A kernel or a family.")
    l2: L2 | None = None
    source: Literal["measured", "model"] | None = None
    stale: bool | None = None
    dtype: str | None = None
    m: int | None = Field(None, ge=1, le=MAX_DIMENSION)
    n: int | None = Field(None, ge=1, le=MAX_DIMENSION)
    k: int | None = Field(None, ge=1, le=MAX_DIMENSION)


class _Asked(BaseModel):
    soc: str
    kernel: str
    problem: dict[str, int | bool | str]
    l2: str
    max_cores: int | None = None


class TilingAnswer(_Asked):
    tiling: dict[str, int] | None = Field(description="Null means: keep the vendor's.")
    source: str = Field(
        description="`measured`; or `neighbour`, `model` or `range`, whose times are predictions."
    )
    stale: bool = Field(description="Measured with another toolchain than the latest.")
    time_us: float | None = Field(description="Null only for an unmeasured shape of a kernel with no model.")
    stock_us: float | None = Field(description="The kernel's stock tiling, by the same method.")
    low_us: float | None = Field(None, description="With `high_us`, the 80% interval of a predicted time.")
    high_us: float | None = None
    note: str | None = Field(None, description="What the user should know of how the answer was chosen.")
    native: dict[str, Any] | None = None


class RangeOfM(BaseModel):
    last_m: int
    kernel: str | None
    tiling: dict[str, int] | None = Field(description="Null in a gap: look those Ms up one by one.")


class Ranges(BaseModel):
    first_m: int
    ranges: list[RangeOfM]


class Fault(BaseModel):
    status: int = Field(description="What `GET /v1/tiling` would have replied: 422 or 429.")
    field: str | None
    message: str


class FailedItem(BaseModel):
    error: Fault


class BatchResults(BaseModel):
    results: list[TilingAnswer | FailedItem]


class TilingPage(BaseModel):
    items: list[TilingAnswer]
    total: int


class Wanted(_Asked):
    calls: int
    at_stake_us: float = Field(description="Calls times an estimated time. Never a measurement.")


class DemandList(BaseModel):
    items: list[Wanted]
