"""What a reader may choose about an analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from replay_study.messages.errors import UsageError
from replay_study.statistics.intervals import Method

Score = Literal["performance", "final", "evaluation"]


@dataclass(frozen=True)
class Options:
    baseline: Mapping[str, Any] = field(default_factory=dict)
    """Keys in which the baseline differs from the study's base configuration."""
    threshold: float | None = None
    """The return to reach."""
    margin: float | None = None
    """Differences of return within it count as none."""
    interval: Method = "t"
    """For a configuration's mean. Comparisons always use t."""
    score: Score = "performance"
    """The mean return of the whole run, that of its last tenth, or its last evaluation."""
    smooth: int | None = None
    """Curves show the mean of this many steps, or of episodes under a budget of episodes."""
    where: Mapping[str, Any] = field(default_factory=dict)
    """Only the runs that match, as in `Study.select`."""
    lines: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Labels, each with the runs that it stands for. They take the place of the study's arms."""

    def __post_init__(self) -> None:
        for name, choices in {"score": get_args(Score), "interval": get_args(Method)}.items():
            if (value := getattr(self, name)) not in choices:
                raise UsageError(f"{name}={value}: should be one of {', '.join(choices)}")
        if self.smooth is not None and not (self.smooth >= 1 and self.smooth % 1 == 0):
            raise UsageError(f"smooth={self.smooth}: should be a whole number, 1 or more")
