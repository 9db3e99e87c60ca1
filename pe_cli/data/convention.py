"""How a log was written."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Convention:
    """What the user states comes first, then what the format states, then what the rows show.
    None means that nothing has settled the field, or that it does not apply."""

    # Which rows follow which.
    time_axis: int | None = None  # of arrays with a row for each step of each environment
    envs: int | None = None  # whose rows are interleaved
    episode_ids: str | None = None  # "unique", or "reused" for other episodes
    time_format: str | None = None
    sorted_by: tuple[str, ...] | None = None  # the columns that put the rows in order
    oldest_row: int | None = None  # of a ring buffer that has wrapped
    shuffled: bool | None = None
    # Which rows are steps.
    masks: str | None = None  # their zeros mark true "ends" or "padding", or they are "unused"
    padding: str | None = None  # "zeros" or "none"
    drop_after_terminal: bool | None = None
    autoreset: str | None = None  # "next-step", "same-step" or "none"
    final_rows: bool | None = None  # an episode's last row only holds its final state
    reward_timing: str | None = None  # for "leaving" the row's state, or for "arriving" there
    action_timing: str | None = None
    # How episodes begin and end.
    one_step: bool | None = None  # each row is a whole episode
    late_starts: str | None = None  # one logged from a later step is a "start", or is "midway"
    time_limit: int | None = None
    ends: str | None = None  # "terminal" or "timeout", where no flag is set
    cut_at_horizon: int | None = (
        None  # its steps, if no episode is longer and some lack a last state
    )
    lost_at: str | None = None  # "last row", if a lost episode is flagged on all of its rows

    def record(self) -> dict[str, Any]:
        """The fields that are settled."""
        return {name: value for name, value in asdict(self).items() if value not in (None, ())}
