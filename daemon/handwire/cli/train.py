from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from handwire.cli import options, terminal

app = Typer(help="Train a model from labelled data.", no_args_is_help=True, rich_markup_mode=None)

Output = Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")]
Seed = Annotated[int, Option(min=0, max=2**31, help="The same seed gives the same model.")]


@app.command()
def color(
    datasets: options.Datasets,
    output: Output,
    base: Annotated[str, Option(metavar="MODEL|none", help="A model to add to.")] = "none",
    pool_size: Annotated[int, Option(help="At most this many forests, one a frame.")] = 50,
    single: Annotated[bool, Option("--single", help="One forest for all frames.")] = False,
    fit_sides: Annotated[
        bool, Option("--fit-sides", help="Refit the left/right model to these masks.")
    ] = False,
    neighbours: options.Neighbours = None,
    decay: options.Decay = None,
    width: options.Width = None,
    seed: Seed = 0,
) -> None:
    """Train a colour model from folders that hold frames/ and masks/."""
    from handwire.color.settings import ColorSettings
    from handwire.color.training import ColorTraining, train_color
    from handwire.datasets.color import read_color_datasets
    from handwire.files import check_writable
    from handwire.models.store import load_model, save_model

    settings = ColorSettings().overridden(neighbours=neighbours, decay=decay, width=width)
    training = ColorTraining(settings, pool_size, single, fit_sides, seed)
    examples = read_color_datasets(datasets)
    base_model = None if base == "none" else load_model(base)
    check_writable(output)
    with terminal.progress_bars() as progress:
        model = train_color(examples, training, base_model, progress)
    save_model(model, output)
    print(f"{output}: {len(model.forests)} forests, from {len(examples)} frames")
