"""Rebuilds a shipped model: `make models`. NOTICE credits the data."""

from pathlib import Path

import typer

from handwire.cli.terminal import progress_bars
from handwire.color.training import ColorTraining, train_color
from handwire.datasets.color import Example, read_color_datasets
from handwire.models.store import SHIPPED_FOLDER, save_model
from handwire.synthetic.scene import GeneratedExample

app = typer.Typer(add_completion=False)


@app.command()
def color(data: Path) -> None:
    examples: list[Example] = [
        *read_color_datasets([data / "kitchen", data / "cmu"]),
        *(GeneratedExample(time_s) for time_s in (-10.0, -20.0, -30.0)),
    ]
    with progress_bars() as progress:
        model = train_color(examples, ColorTraining(pool_size=len(examples)), progress=progress)
    save_model(model, SHIPPED_FOLDER / "color.npz")


if __name__ == "__main__":
    app()
