"""Progress on standard error: a bar on a terminal, and an occasional line in a batch log."""

import logging
import sys
import time

from pe_cli.runs.scoring import Score

log = logging.getLogger(__name__)

# The wait between lines starts here and doubles up to here.
FIRST_LINE_SECONDS, LONGEST_WAIT = 10.0, 600.0


class OccasionalLines:
    def __init__(self) -> None:
        self.wait = FIRST_LINE_SECONDS
        self.next_line = time.monotonic() + self.wait

    def is_due(self) -> bool:
        if time.monotonic() < self.next_line:
            return False
        self.wait = min(2 * self.wait, LONGEST_WAIT)
        self.next_line = time.monotonic() + self.wait
        return True


class Progress:
    def __init__(self, name: str, epochs: int | None, shown: bool) -> None:
        self.name, self.shown, self.figure = name, shown, ""
        self.lines = OccasionalLines()
        self.bar = None
        if shown and sys.stderr.isatty():
            from tqdm import tqdm

            counts = (
                "{percentage:3.0f}%|{bar}| epoch {n:.4g}/{total}" if epochs else "epoch {n:.0f}"
            )
            layout = f"{{desc}}: {counts} [{{elapsed}}{{postfix}}]"
            self.bar = tqdm(desc=name, total=epochs, bar_format=layout, leave=False, delay=0.5)

    def update(self, epoch: float, score: Score | None) -> None:
        if score:
            self.figure = (
                f"residual {score.residual:.2e}" if score.gap is None else f"gap {score.gap:.2e}"
            )
        if self.bar is not None:
            self.bar.set_postfix_str(self.figure, refresh=False)
            self.bar.update(epoch - self.bar.n)
        elif self.shown and self.lines.is_due():
            log.info("%s: epoch %g, %s", self.name, epoch, self.figure)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
