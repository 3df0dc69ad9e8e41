import getpass
import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from handwire.cli import options
from handwire.errors import require

app = Typer(help="Run in the background.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def install(
    sources: Annotated[
        list[str] | None,
        Argument(metavar="SOURCE...", help=f"For a new settings file. {options.SOURCE_HELP}"),
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="TOML", help="Default: handwire/settings.toml in ~/.config.")
    ] = None,
    system: Annotated[bool, Option("--system", help="Start at boot, not at log-in.")] = False,
    user: Annotated[str | None, Option(help="Whom a system unit runs as. Default: you.")] = None,
    folder: Annotated[Path | None, Option(metavar="DIR", help="Default: systemd's own.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a different unit.")] = False,
) -> None:
    """Write a systemd unit, and a settings file if there is none."""
    from handwire.service.config import configure, write_settings
    from handwire.service.unit import SYSTEM_ENDPOINT, unit_text
    from handwire.support.files import atomic_write

    require(system or not user, "--user needs --system")
    home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    config = config or Path("/etc" if system else home, "handwire/settings.toml")
    path = (folder or Path("/etc/systemd/system" if system else home / "systemd/user")).joinpath(
        "handwire.service"
    )
    runs_as = (user or os.environ.get("SUDO_USER") or getpass.getuser()) if system else None
    require(not (sources and config.exists()), f"{config} exists: put the sources there")
    bind = configure(config, [], {})[0].bind if config.exists() else None
    text = unit_text(config, bind, runs_as).encode()
    require(
        overwrite or not path.exists() or path.read_bytes() == text,
        f"{path} exists and differs; --overwrite replaces it",
    )
    if not config.exists():
        write_settings(config, sources or ["0"], runs_as)
    with atomic_write(path) as file:
        file.write(text)
    systemctl = "systemctl" if system else "systemctl --user"
    print(f"Wrote {path}, which runs {config}. To start it, now and from now on:")
    print(f"  {systemctl} daemon-reload && {systemctl} enable --now handwire")
    if system:
        print(f"Programs of {runs_as} connect to {bind or SYSTEM_ENDPOINT}.")
