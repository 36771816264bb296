"""KeyboardInterrupt during a training step."""

import linecache
import sys

from support.training import X, Y

import nn


class CallCounter(nn.Module):
    def __init__(self):
        self.register_buffer("count", 0)

    def forward(self, x):
        self.count += 1
        self.count = self.count + 1
        return x


def test_interrupted_eager_step_is_atomic():
    assert_atomic_at_every_line(warmup_steps=0)


def test_interrupted_compiled_step_is_atomic(backend):
    assert_atomic_at_every_line(warmup_steps=3)


def assert_atomic_at_every_line(warmup_steps):
    file_names = ("optim.py", "state.py", "program.py", "step.py", "eager.py", "buffers.py")
    file_names += () if warmup_steps else ("parameters.py",)

    def run_interrupted_step(interrupt_at):
        last_layer = nn.BatchNorm1d(1) if warmup_steps else CallCounter()
        model = nn.Sequential(nn.Linear(3, 1, False, seed=0), last_layer)
        remaining_lines = iter(range(interrupt_at))
        optimizer = nn.Adam(model.parameters())
        step = nn.train_step(model, nn.mse, optimizer)
        for _ in range(warmup_steps):
            step(X, Y)

        def raise_at_line(frame, event, arg):
            if frame.f_code.co_filename.endswith((*file_names, "<string>")):  # and generated code
                # A `with` line is traced again just before `__exit__`, where no signal is handled.
                line = linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0)
                if not line.lstrip().startswith("with ") and next(remaining_lines, None) is None:
                    raise KeyboardInterrupt
                return raise_at_line

        previous_tracer = sys.gettrace()
        sys.settrace(raise_at_line)
        try:
            step(X, Y)
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(previous_tracer)
        return str(model.state_dict()), str([int(state[0]) for state in optimizer.state.values()])

    not_updated, updated = run_interrupted_step(0), run_interrupted_step(10**6)
    outcomes = []
    while outcomes[-5:] != [updated] * 5:
        outcomes.append(run_interrupted_step(len(outcomes)))
    assert set(outcomes) == {not_updated, updated} and not_updated != updated
