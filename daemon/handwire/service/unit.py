"""The systemd unit that runs the service."""

import os
import pwd
import shutil
import sys
from pathlib import Path

from handwire.errors import require

SYSTEM_ENDPOINT = "ipc:///run/handwire/hands.sock"
# Left out on purpose: MemoryDenyWriteExecute stops Numba; PrivateDevices, and ProtectClock with
# the device list that it implies, hide cameras and GPUs.
HARDENING = """\
UMask=0077
NoNewPrivileges=yes
LockPersonality=yes
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
SystemCallArchitectures=native
"""
# A user's own manager could apply these only in a user namespace, which many systems forbid.
SYSTEM_HARDENING = """\
RuntimeDirectory=handwire
RuntimeDirectoryMode=0700
Environment=XDG_RUNTIME_DIR=/run
CapabilityBoundingSet=
ProtectSystem=strict
ProtectHome=read-only
PrivateTmp=yes
ProtectControlGroups=yes
ProtectHostname=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
"""
UNIT = """\
[Unit]
Description=handwire, a camera as a stream of hands
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={start}
ExecReload={reload}
Restart=on-failure
RestartSec=2
TimeoutStartSec=300
WatchdogSec=60
CacheDirectory=handwire
Environment=NUMBA_CACHE_DIR=%C/handwire/numba PYCUDA_CACHE_DIR=%C/handwire/pycuda
Environment=CUDA_CACHE_PATH=%C/handwire/cuda
{extras}
[Install]
WantedBy={target}
"""


def unit_text(settings_file: Path, bind: str | None, system_user: str | None) -> str:
    """Return a user's own unit or, with `system_user`, one for the system."""
    extras = HARDENING
    if nvcc := shutil.which("nvcc"):
        extras += f"Environment={_quoted(f'PATH={Path(nvcc).parent}:{os.defpath}')}\n"
    if system_user:
        users = {user.pw_name for user in pwd.getpwall()}
        require(system_user in users, f"there is no user {system_user!r}")
        extras += f"User={system_user}\n{SYSTEM_HARDENING}"
        if bind and bind.startswith("ipc://"):
            extras += f"ReadWritePaths={_quoted(Path(bind.removeprefix('ipc://')).parent)}\n"
    return UNIT.format(
        start=_command("serve", "--config", settings_file.absolute()),
        reload=_command("reload", *(["--connect", bind] if bind else [])),
        extras=extras,
        target="multi-user.target" if system_user else "default.target",
    )


def _command(*arguments: object) -> str:
    words = (_quoted(each).replace("$", "$$") for each in arguments)
    return " ".join([_quoted(sys.executable), "-m handwire", *words])


def _quoted(word: object) -> str:
    """Quote a word by the rules of systemd.syntax(7)."""
    require(str(word).isprintable(), f"systemd cannot hold {str(word)!r}")
    return '"' + str(word).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
