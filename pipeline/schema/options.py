"""The keys that hold for a whole sweep. Their defaults are in conf/config.yaml and conf/executor/."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt

from pipeline.schema.keys import Strict


class Local(Strict):
    name: Literal["local"]


class Ray(Strict):
    name: Literal["ray"]
    address: str | None


def _one_line_each(options: dict[str, Any]) -> dict[str, Any]:
    """Each becomes a line of a shell script."""
    for name, value in options.items():
        if not re.fullmatch(r"\w[\w-]*", name):
            raise ValueError(f"{name!r} is not the name of an sbatch option. Write it like partition or mem-per-cpu")
        if re.search(r"[\n\r\0]", str(value)):
            raise ValueError(f"{name} holds a line break, which would end the option. Write it on one line")
    return options


class Slurm(Strict):
    name: Literal["slurm"]
    cluster: Literal["slurm", "local"]
    shards: PositiveInt
    timeout_min: PositiveInt
    cpus: PositiveInt
    sbatch: Annotated[dict[str, Any], AfterValidator(_one_line_each)]


class Tracking(Strict):
    uri: str | None
    experiment: str


def _as_cards(value: object) -> str | None:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return None if value is None else str(value)


class SweepOptions(Strict):
    device: Literal["auto", "cuda", "cpu"]
    gpus: Annotated[str | None, BeforeValidator(_as_cards)]
    executor: Annotated[Local | Ray | Slurm, Field(discriminator="name")]
    out: str | None
    retry: bool
    tracking: Tracking
