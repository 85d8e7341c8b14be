"""Routes under `/v1/campaigns`."""

from dataclasses import dataclass, fields
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from api.http.context import AppContext, require_token
from api.lookup.question import refuse_unknown
from api.routes.forms import MAX_PAGE
from db.workloads import WorkloadName
from search_spaces import FieldError, InputError, Problem, get_soc
from search_spaces.target import parse_l2
from search_spaces.values import parse_int, parse_positive
from tuner import campaigns
from tuner.campaigns import MAX_PROBLEMS, CampaignOptions, CampaignStatus, Untuned
from tuner.workloads import Workload
from tuner.workloads.builder import WorkloadBuilder
from tuner.workloads.naming import name_of_content

_ITEM_NAMES = frozenset(("calls", "observed_us", *(item.name for item in fields(Problem))))
_MAX_OBSERVED_US = 1e12
_WRITES = [Depends(require_token)]
Item = str | dict[str, str | int | float | bool | None]

router = APIRouter(prefix="/v1/campaigns", tags=["campaigns"])


class NewCampaign(BaseModel):
    model_config = ConfigDict(extra="forbid")

    soc: str = Field(examples=["Ascend910B3"])
    problems: list[Item] = Field(
        min_length=1,
        max_length=MAX_PROBLEMS,
        description="Each is `MxNxK`, or a problem's fields with optional `calls` and `observed_us`.",
        examples=[["1024x576x6144", {"m": 16, "n": 4096, "k": 4096, "dtype": "bf16", "calls": 32}]],
    )
    kernel: str | None = Field(None, description="Default: CATLASS, and another family for what it refuses.")
    l2: str = "cold"
    max_cores: int | None = None
    runner: str | None = Field(None, description="`npu`, `replay` or `model`. Default: the workers' best.")
    budget: int = Field(CampaignOptions.budget, description="Measurements for each problem.")
    wall_time_s: float | None = Field(
        None, description="When measuring ends, from the first problem's start."
    )
    seed: int = CampaignOptions.seed
    sampler: str = CampaignOptions.sampler
    name: str = Field(
        "", description="Names the campaign and its workload, and replaces that one's namesake."
    )


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid")

    limit: int = Field(50, ge=1, le=MAX_PAGE)
    offset: int = Field(0, ge=0, lt=2**31)


@dataclass(frozen=True)
class CampaignDetail(CampaignStatus):
    skipped: list[Untuned]
    unmeasured: list[Untuned]


@dataclass(frozen=True)
class CampaignList:
    items: list[CampaignStatus]


def _known_id(id: int, context: AppContext) -> int:
    try:
        return campaigns.status(context.db, id).id
    except campaigns.UnknownCampaign as error:
        raise HTTPException(404, error.reason) from None


KnownId = Annotated[int, Depends(_known_id)]
_NO_TOKEN: dict[int | str, dict[str, Any]] = {401: {"description": "The token is missing or wrong."}}
_UNKNOWN: dict[int | str, dict[str, Any]] = {404: {"description": "No campaign has that id."}}


@router.post("", status_code=201, dependencies=_WRITES, responses=_NO_TOKEN)
def start_campaign(body: NewCampaign, context: AppContext, response: Response) -> CampaignDetail:
    """Queues the problems for the workers. Equal problems merge, and their calls add up."""
    options = CampaignOptions(
        body.runner, body.budget, body.seed, body.wall_time_s, body.name, sampler=body.sampler
    )
    soc, l2 = get_soc(body.soc, body.max_cores), parse_l2(body.l2)
    workload, stored_as = _workload(body.problems), None
    if body.name.strip():
        stored_as = WorkloadName(body.name)
    elif any(isinstance(item, dict) and item.keys() & {"calls", "observed_us"} for item in body.problems):
        stored_as = name_of_content("request", workload)
    campaign = campaigns.start(context.db, workload, soc, body.kernel, l2, options, stored_as)
    response.headers["Location"] = f"{router.prefix}/{campaign}"
    return show_campaign(campaign, context)


@router.get("")
def list_campaigns(page: Annotated[Paging, Query()], context: AppContext) -> CampaignList:
    """Newest first."""
    return CampaignList(campaigns.list_campaigns(context.db, page.limit, page.offset))


@router.get("/{id}", responses=_UNKNOWN)
def show_campaign(campaign: KnownId, context: AppContext) -> CampaignDetail:
    """With the matmuls that no kernel takes, and the problems that got only a prediction."""
    return CampaignDetail(
        **vars(campaigns.status(context.db, campaign)),
        skipped=campaigns.skipped(context.db, campaign),
        unmeasured=campaigns.unmeasured(context.db, campaign),
    )


@router.post("/{id}/cancel", dependencies=_WRITES, responses=_NO_TOKEN | _UNKNOWN)
def cancel_campaign(campaign: KnownId, context: AppContext) -> CampaignStatus:
    """Workers stop after the measurements in hand. All results are kept."""
    return campaigns.cancel(context.db, campaign)


@router.post("/{id}/resume", dependencies=_WRITES, responses=_NO_TOKEN | _UNKNOWN)
def resume_campaign(campaign: KnownId, context: AppContext) -> CampaignStatus:
    """Queues again the problems that were cancelled, failed or ran out of time."""
    return campaigns.resume(context.db, campaign)


def _workload(items: list[Item]) -> Workload:
    """Text is only ever a shape here, never a path."""
    builder = WorkloadBuilder()
    for index, item in enumerate(items):
        try:
            if isinstance(item, str):
                builder.add(Problem.from_shape(item))
            else:
                refuse_unknown(item, _ITEM_NAMES)
                builder.add(Problem.parse(item), *_usage(item.get("calls"), item.get("observed_us")))
        except FieldError as error:
            raise FieldError(f"problems.{index}.{error.field}", error.reason) from None
        except InputError as error:
            raise FieldError(f"problems.{index}", str(error)) from None
    return builder.workload()


def _usage(calls: object, observed_us: object) -> tuple[int, float | None]:
    count = 1 if calls is None else parse_int("calls", calls)
    if count < 1:
        raise FieldError("calls", "must be at least 1")
    time_us = None if observed_us is None else parse_positive("observed_us", observed_us)
    if time_us is not None and time_us > _MAX_OBSERVED_US:
        raise FieldError("observed_us", f"must be at most {_MAX_OBSERVED_US:g}")
    return count, time_us
