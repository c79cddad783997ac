"""The four deployments of a settings file: as a prefect.yaml, or served from this process."""

import asyncio
import os
import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple, cast

import yaml
from prefect import Flow
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments import run_deployment
from prefect.runner import Runner
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType
from pydantic import BaseModel, ValidationError

from lupi_flows.errors import LupiError
from lupi_flows.orchestration import flows, lifeline, scheduled
from lupi_flows.orchestration.secret import secret_file
from lupi_flows.settings import Settings
from lupi_flows.unattended.publishing import Models

# The flows keep apart by a file lock, which dies with its holder. Prefect's concurrency slot
# outlives a killed server, and then cancels every later run; None also lifts an earlier limit.
_NO_LIMIT = None
_HEADER = """\
# Written by `lupi deployments`. Deploy with: prefect --no-prompt deploy --all
# `pull: []` makes workers run the installed lupi, with no checkout.
"""


class Deployment(NamedTuple):
    flow: Flow[..., Any]
    name: str
    parameters: dict[str, Any]
    schedule: dict[str, Any]


def deployments(file: Path, settings: Settings) -> list[Deployment]:
    """`file` is the absolute path at which workers find `settings`."""
    name = re.sub(r"[^\w.-]", "-", file.stem)
    by_file = {"settings_file": str(file)}
    archive = _changed(settings.origin, "ids", "positions", "radius")
    study = {
        "table": str(settings.out / "catalog"),
        "settings": _changed(settings.study),
        "cluster": _changed(settings.cluster),
    }
    return [
        Deployment(scheduled.refresh, name, by_file, _when("refresh", settings.refresh.schedule)),
        Deployment(
            scheduled.classify, name, by_file, _when("classify", settings.classify.schedule)
        ),
        Deployment(flows.study, name, study, {}),
        Deployment(flows.rebuild, name, {"settings": archive}, {}),
    ]


def _changed(section: BaseModel, *left_out: str) -> dict[str, Any]:
    return section.model_dump(mode="json", exclude_defaults=True, exclude=set(left_out))


def _when(section: str, schedule: str | float) -> dict[str, Any]:
    if not isinstance(schedule, str):
        return {"interval": schedule}
    try:
        CronSchedule(cron=schedule)
    except ValidationError:
        raise LupiError(
            f"{section}.schedule must be a cron expression such as '0 3 * * *', "
            f"or a number of seconds, not {schedule!r}"
        ) from None
    return {"cron": schedule}


def prefect_yaml(wanted: list[Deployment], pool: str) -> str:
    entries = [
        {
            "name": each.name,
            "entrypoint": f"{each.flow.fn.__module__}.{each.flow.fn.__name__}",
            "parameters": dict(each.parameters),
            "work_pool": {"name": pool},
        }
        | ({"schedules": [each.schedule], "concurrency_limit": _NO_LIMIT} if each.schedule else {})
        for each in wanted
    ]
    return _HEADER + str(yaml.safe_dump({"pull": [], "deployments": entries}, sort_keys=False))


def how_to_get_in(url: str, refresh: Deployment) -> str:
    """Say how to use our own server, without showing its secret to a terminal's log."""
    file = shlex.quote(str(secret_file(get_current_settings().home)))
    return (
        f"Log in with the text of {file}. To trigger a run:\n"
        f'  export PREFECT_API_URL={url} PREFECT_API_AUTH_STRING="$(cat {file})"\n'
        f"  prefect deployment run {refresh.flow.name}/{refresh.name}"
    )


def serve(wanted: list[Deployment], models: Models) -> None:
    """Run the deployments until interrupted, and then pause their schedules."""
    os.environ.update(lifeline.offered())
    runner = Runner(name="lupi")
    for each in wanted:
        deployment = each.flow.to_deployment(
            each.name,
            parameters=each.parameters,
            concurrency_limit=_NO_LIMIT,
            entrypoint_type=EntrypointType.MODULE_PATH,
            **each.schedule,
        )
        identity = runner.add_deployment(cast(Any, deployment))
        if each.flow is scheduled.refresh and not models.published.exists():
            run_deployment(cast(Any, identity), timeout=0)
    asyncio.run(runner.start())
