"""How a trial is measured. The defaults are in conf/config.yaml and conf/timing/."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from pipeline.schema.keys import Strict

Seconds = Annotated[float, Field(ge=0, le=1e6)]


class Timing(Strict):
    name: str
    min_warmup_s: Seconds
    max_warmup_s: Seconds
    min_measure_s: Seconds
    max_measure_s: Seconds
    precision: PositiveFloat
    energy_s: Seconds


class TraceSettings(Strict):
    period_ms: NonNegativeFloat
    tail_s: Seconds


class Settings(Strict):
    timing: Timing
    warmup: NonNegativeInt | None
    iterations: PositiveInt | None
    cache: Literal["cold", "warm"]
    energy: bool
    save_outputs: bool
    trace: TraceSettings
    seed: NonNegativeInt
    timeout: Seconds = Field(gt=0, exclude=True)  # no part of a trial's identity
