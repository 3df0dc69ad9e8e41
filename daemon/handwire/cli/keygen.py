import os
from pathlib import Path
from typing import Annotated

from typer import Argument

from handwire.errors import require


def keygen(
    name: Annotated[Path, Argument(help="Writes NAME.key, to hand out, and NAME.key_secret.")],
) -> None:
    """Make a CURVE key pair, for a service or for one client."""
    from zmq.auth.certs import create_certificates

    from handwire.support.files import check_writable

    for path in (Path(f"{name}.key"), Path(f"{name}.key_secret")):
        require(not os.path.lexists(path), f"{path} exists, and a key is never replaced")
        check_writable(path)
    os.umask(0o177)
    public, secret = create_certificates(name.parent, name.name)
    Path(public).chmod(0o644)
    print(f"Hand out {public}. Keep {secret} to yourself.")
