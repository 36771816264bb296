"""A progress bar for long runs in a terminal or a notebook."""

import importlib
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

DELAY_SECONDS = 1.0  # a shorter run shows no bar
REFRESH_SECONDS = 0.1

type BarUpdater = Callable[[int, str], None]  # takes the completed epochs and a caption


def _make_terminal_bar(stack: ExitStack, epoch_count: int) -> BarUpdater:
    from rich.progress import Progress

    bar = stack.enter_context(Progress())
    task = bar.add_task("", total=epoch_count)
    return lambda completed, caption: bar.update(task, completed=completed, description=caption)


def _make_notebook_bar(epoch_count: int) -> BarUpdater:
    """Use plain HTML: in a notebook, rich renders nothing unless ipywidgets is installed."""
    ipython = importlib.import_module("IPython.display")
    output = ipython.display(ipython.HTML(""), display_id=True)
    return lambda completed, caption: output.update(
        ipython.HTML(f'<progress value="{completed}" max="{epoch_count}"></progress> {caption}')
    )


@contextmanager
def track_progress(losses: list[float], epoch_count: int) -> Iterator[Callable[[], None]]:
    """Yield a rate-limited function that refreshes the bar from `losses`, one for each epoch."""
    is_notebook = "ipykernel" in sys.modules
    is_interactive = is_notebook or all(
        stream and stream.isatty() for stream in (sys.stdout, sys.stderr)
    )
    next_refresh_time, bar = time.monotonic() + DELAY_SECONDS, None

    def render_bar(bar: BarUpdater) -> None:
        bar(len(losses), f"epoch {len(losses)}, loss {losses[-1]:.4g}" if losses else "epoch 0")

    def refresh_progress() -> None:
        nonlocal next_refresh_time, bar
        if is_interactive and time.monotonic() >= next_refresh_time:
            if bar is None:
                bar = (
                    _make_notebook_bar(epoch_count)
                    if is_notebook
                    else _make_terminal_bar(stack, epoch_count)
                )
                stack.callback(render_bar, bar)  # so that it ends on the last epoch
            render_bar(bar)
            next_refresh_time = time.monotonic() + REFRESH_SECONDS

    with ExitStack() as stack:
        yield refresh_progress
