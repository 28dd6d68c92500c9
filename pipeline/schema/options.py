"""The keys that hold for a whole sweep. Their defaults are in conf/config.yaml and conf/executor/."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from pipeline.schema.keys import Strict


class Local(Strict):
    name: Literal["local"]


class Ray(Strict):
    name: Literal["ray"]
    address: str | None


class Slurm(Strict):
    name: Literal["slurm"]
    cluster: Literal["slurm", "local"]
    shards: PositiveInt
    timeout_min: PositiveInt
    cpus: PositiveInt
    sbatch: dict[str, Any]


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
