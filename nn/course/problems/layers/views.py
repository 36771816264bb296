"""The network and graph views of a layer problem, and the frames of their walkthroughs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import tinygrad_es as tg
from nn.backprop import Problem, updates
from nn.course.problems.quantities import Quantity
from nn.course.problems.worked_lines import LineBuilder, collect_notes
from tinygrad_es.locale import Message
from tinygrad_es.maths.arithmetic import EntryIndex
from tinygrad_es.maths.style import Style
from tinygrad_es.viz.picture import Frame, Phase, Picture, Tour

from . import remarks
from .autograd import record_loss
from .derivation import LayerDerivation
from .gradient_paths import BIAS, WeightRef, WeightSource
from .notation import Notation
from .picture import (
    NetworkDrawer,
    PictureStage,
    format_neuron_id,
    format_weight_id,
    list_visible_neurons,
)
from .quantities import UpdateContext

MAX_EXAMPLES = 12  # selectable per update on one page
MAX_WALKTHROUGHS = 36  # updates × examples on one page


def _select_update_range(update_count: int, selected_update: int) -> range:
    """Return up to `MAX_WALKTHROUGHS` update numbers, centered on `selected_update`."""
    start = max(
        min(selected_update - MAX_WALKTHROUGHS // 2, update_count + 1 - MAX_WALKTHROUGHS), 1
    )
    return range(start, min(start + MAX_WALKTHROUGHS, update_count + 1))


def _draw_graph(problem: Problem, style: Style, update_number: int) -> Picture:
    batches = [solution.problem for solution in updates(problem)]

    def draw_update(number: int) -> Picture:
        loss = record_loss(batches[number - 1])
        if len(batches) > 1:
            loss.name = style.text(
                Notation.from_problem(problem).get_symbol(UpdateContext(problem, number)("loss"))
            )
        return tg.draw(
            loss, lang=style.lang, digits=style.digits, decimal_comma=style.decimal_comma
        )

    def build_walkthrough(number: int) -> Tour:
        return replace(
            draw_update(number).build_tours()[0],
            update=number,
            label=remarks.describe_update(UpdateContext(problem, number)),
        )

    if len(batches) == 1:
        return draw_update(1)
    update_numbers = _select_update_range(len(batches), update_number)
    return replace(
        draw_update(update_number),
        build_tours=lambda: list(map(build_walkthrough, update_numbers)),
        update=update_number,
    )


def draw_network(
    derivation: LayerDerivation, style: Style, selected_row: int = 0, update_number: int = 1
) -> Picture:
    """Return the network view. `selected_row` indexes the batch of the selected update."""
    line_builder, update_count = LineBuilder(derivation, style.digits), len(derivation.updates)
    row_count = min(MAX_EXAMPLES, max(MAX_WALKTHROUGHS // update_count, 1))
    first_row = selected_row - selected_row % row_count
    rows = range(first_row, min(first_row + row_count, derivation.problem.batch_size))

    def build_walkthroughs() -> list[Tour]:
        updates = (
            derivation.updates[number - 1]
            for number in _select_update_range(update_count, update_number)
        )
        return [
            build_network_walkthrough(line_builder, style, update, row)
            for update in updates
            for row in rows
        ]

    dot_source = NetworkDrawer(
        line_builder, style, derivation.updates[update_number - 1], selected_row, "solved"
    ).build_source()
    return Picture(dot_source, build_walkthroughs, style, selected_row, update_number)


def build_network_walkthrough(
    line_builder: LineBuilder[LayerDerivation], style: Style, update: UpdateContext, row: int
) -> Tour:
    stages: list[PictureStage] = ["solved"] if update.problem.lr is None else ["solved", "after"]
    drawings = [
        NetworkDrawer(line_builder, style, update, row, stage).build_source() for stage in stages
    ]
    labels = [remarks.describe_update(update)] if update.problem.update_count > 1 else []
    if update.problem.batch_size > 1:
        labels.append(Message("example_of", e=row + 1, m=update.problem.batch_size))
    label = Message("tour", parts=labels) if labels else None
    return Tour(
        drawings,
        list(_FrameBuilder(line_builder, update, row).iterate_frames()),
        row,
        label,
        update.number,
    )


def list_edge_ids(layer: int, sources: Sequence[WeightSource], targets: Sequence[int]) -> list[str]:
    weight_ids = (
        format_weight_id(layer, source, target) for source, target in product(sources, targets)
    )
    return [weight_id + suffix for weight_id in weight_ids for suffix in ("", "-in", "-out")]


@dataclass(frozen=True)
class _FrameBuilder:
    """Builds the walkthrough of one example, with one frame per neuron or weight."""

    line_builder: LineBuilder[LayerDerivation]
    update: UpdateContext
    row: int

    def iterate_frames(self) -> Iterator[Frame]:
        layers = range(1, len(self.line_builder.derivation.sizes))
        for layer in layers:
            yield from self.iterate_forward_frames(layer)
        yield self.build_loss_frame(layers[-1])
        for layer in reversed(layers):
            yield from self.iterate_backward_frames(layer)
        for layer in reversed(layers):
            yield from self.iterate_update_frames(layer)
        if self.update.problem.lr is not None:
            yield self.build_outcome_frame(layers[-1])

    def list_neurons(self, layer: int) -> list[int]:
        return list_visible_neurons(self.line_builder.derivation.sizes[layer])

    def build_frame(
        self,
        phase: Phase,
        entries: Sequence[tuple[Quantity, EntryIndex]],
        owner_ids: list[str],
        highlighted_ids: list[str],
        revealed_ids: list[str],
    ) -> Frame:
        """Return a frame with the formulas and arithmetic of those `entries` in the solution."""
        derivation = self.line_builder.derivation
        solution_entries = [
            (quantity, entry) for quantity, entry in entries if derivation.is_in_solution(quantity)
        ]
        titles = [
            derivation.make_definition(quantity)
            for quantity in dict.fromkeys(quantity for quantity, _ in solution_entries)
        ]
        lines = [
            self.line_builder.get_line(quantity, entry) for quantity, entry in solution_entries
        ]
        equations = [line.equation for line in lines]
        frame = Frame(
            phase, titles, equations, owner_ids, highlighted_ids, revealed_ids, collect_notes(lines)
        )
        # A frame has one reason: that of δ or the increment, or else that of its last line.
        main_entries = [
            entry for entry in solution_entries if entry[0].role in ("delta", "dw", "db")
        ] or solution_entries
        reason = derivation.get_reason(*main_entries[-1])
        return replace(
            frame, reasons=[reason.sentence], chains=[reason.chain] if reason.chain else []
        )

    def iterate_forward_frames(self, layer: int) -> Iterator[Frame]:
        source_neurons = self.list_neurons(layer - 1)
        for neuron in self.list_neurons(layer):
            entries = [(self.update(kind, layer), (self.row, neuron)) for kind in ("h", "a")]
            highlighted_ids = list_edge_ids(layer, [*source_neurons, BIAS], [neuron]) + [
                format_neuron_id(layer - 1, source) for source in source_neurons
            ]
            revealed_ids = [f"a_h{layer}-{neuron}", f"a_a{layer}-{neuron}"]
            if neuron == self.list_neurons(layer)[-1]:
                revealed_ids.append(f"a_a{layer}-rest")
            frame = self.build_frame(
                "forward", entries, [format_neuron_id(layer, neuron)], highlighted_ids, revealed_ids
            )
            frame.reasons.insert(0, self.line_builder.derivation.get_reason(*entries[0]).sentence)
            yield frame

    def build_loss_frame(self, layer: int) -> Frame:
        outputs = self.list_neurons(layer)
        entries = [
            (self.update(kind), (self.row, neuron))
            for kind in ("yhat", "residual")
            for neuron in outputs
        ]
        highlighted_ids = [f"loss-{neuron}" for neuron in outputs]
        return self.build_frame(
            "forward",
            [*entries, (self.update("loss"), (0, 0))],
            ["loss"],
            highlighted_ids,
            ["a_loss-value"],
        )

    def iterate_backward_frames(self, layer: int) -> Iterator[Frame]:
        is_output_layer = layer == len(self.line_builder.derivation.problem.layers)
        for neuron in self.list_neurons(layer):
            entries = [
                (self.update(kind, layer), (self.row, neuron)) for kind in ("slope", "delta")
            ]
            highlighted_ids = (
                [f"loss-{neuron}"]
                if is_output_layer
                else list_edge_ids(layer + 1, [neuron], self.list_neurons(layer + 1))
            )
            revealed_ids = [f"a_delta{layer}-{neuron}"]
            if neuron == self.list_neurons(layer)[-1]:
                revealed_ids.append(f"a_delta{layer}-rest")
            yield self.build_frame(
                "backward",
                entries,
                [format_neuron_id(layer, neuron)],
                [*highlighted_ids, f"flow{layer}"],
                revealed_ids,
            )

    def iterate_update_frames(self, layer: int) -> Iterator[Frame]:
        derivation = self.line_builder.derivation
        has_bias = self.update("b", layer) in derivation.values
        sources: list[WeightSource] = [*self.list_neurons(layer - 1)]
        if has_bias and (derivation.problem.update_biases or derivation.problem.lr is None):
            sources.append(BIAS)
        for target, source in product(self.list_neurons(layer), sources):
            weight = WeightRef(derivation, self.update, layer, source, target)
            entries = [
                (quantity, weight.entry)
                for quantity in (weight.gradient, weight.increment, weight.new_value)
            ]
            highlighted_ids = [
                *list_edge_ids(layer, [source], [target]),
                format_neuron_id(layer - 1, source),
                format_neuron_id(layer, target),
            ]
            phase: Phase = "backward" if derivation.problem.lr is None else "update"
            yield self.build_frame(
                phase,
                entries,
                [format_weight_id(layer, source, target)],
                highlighted_ids,
                [f"a_d{format_weight_id(layer, source, target)}"],
            )
        if has_bias and BIAS not in sources:
            entries = [
                (self.update("b_new", layer), (0, target)) for target in self.list_neurons(layer)
            ]
            frame = self.build_frame(
                "update",
                entries,
                [format_weight_id(layer, BIAS, target) for target in self.list_neurons(layer)],
                [],
                [],
            )
            frame.notes.append(remarks.describe_fixed_biases(derivation.problem))
            yield frame

    def build_outcome_frame(self, layer: int) -> Frame:
        """Return the final frame: the network with its new weights, and the change in the loss."""
        residual, loss = self.update("residual", 0, True), self.update("loss", 0, True)
        entries = [(residual, (self.row, neuron)) for neuron in self.list_neurons(layer)]
        frame = self.build_frame("outcome", [*entries, (loss, (0, 0))], ["loss-after"], [], [])
        notes = [remarks.describe_loss_change(self.line_builder, self.update), *frame.notes]
        return replace(frame, notes=notes, drawing_index=1)


def draw_statement(derivation: LayerDerivation, style: Style) -> str:
    line_builder = LineBuilder(derivation, style.digits)
    return NetworkDrawer(line_builder, style, derivation.updates[0], 0, "statement").build_source()


def draw_solution(
    derivation: LayerDerivation, style: Style, view: str, update_number: int, row: int
) -> Picture:
    if view == "graph":
        return _draw_graph(derivation.problem, style, update_number)
    return draw_network(derivation, style, row, update_number)
