"""Prints the figures of docs/figures.md."""

import argparse
import tempfile
from itertools import chain
from pathlib import Path

from benchmarks import (
    area,
    attention,
    board,
    chips,
    cores,
    cycles,
    exploration,
    kernels,
    minilm,
    regression,
    resnets,
    simulation,
    successor,
    wall_times,
    zoo,
)
from tilewright.isa.errors import InputError


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections",
        nargs="*",
        help="times, cycles, g4, zoo, optimisations, kernels, board, resnets, floats, accuracy, cores, "
        "workers, simulation, exploration, area, memories, chips; all by default",
    )
    parser.add_argument("--update-baseline", action="store_true", help="accept the measured cycle counts")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        timed = (
            wall_times.commands,
            wall_times.compile_scaling,
            wall_times.cycle_model_speed,
            wall_times.pto_scaling,
        )
        sections = {
            "times": chain.from_iterable(measure(folder) for measure in timed),
            "cycles": cycles.against_peers(folder, arguments.update_baseline),
            "g4": successor.networks(folder),
            "zoo": zoo.models(),
            "optimisations": cycles.optimisation_gains(folder),
            "kernels": kernels.looped_products(),
            "board": board.latencies(folder),
            "resnets": resnets.resnets(folder),
            "floats": chain(attention.attention(), minilm.encoder()),
            "accuracy": minilm.quantised(folder),
            "cores": chain(cores.networks(folder), cores.gemms()),
            "workers": regression.scaling(folder),
            "simulation": chain(simulation.speeds(folder), simulation.cocotb_overhead(folder)),
            "exploration": exploration.search_time(folder),
            "area": area.held_out(folder),
            "memories": chips.memories(),
            "chips": chips.syntheses(folder),
        }
        if unknown := set(arguments.sections) - sections.keys():
            parser.error(f"there is no section {', '.join(sorted(unknown))}")
        try:
            for section in arguments.sections or sections:
                for paragraph in sections[section]:
                    print(paragraph, end="\n\n", flush=True)
        except InputError as error:
            parser.exit(2, f"error: {error}\n")


main()
