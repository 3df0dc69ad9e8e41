import json
from dataclasses import asdict

from typer import Exit

from handwire.cli import options

MARKS = {"ok": "ok", "note": "--", "problem": "!!"}


def doctor(as_json: options.Json = False) -> None:
    """List cameras, GPU, compiler and extras, each problem with its fix."""
    from handwire.service.doctor import examine

    findings = list(examine())
    if as_json:
        print(json.dumps(list(map(asdict, findings))))
    for each in [] if as_json else findings:
        print(f"{MARKS[each.level]}  {each.subject:<10} {each.text}")
        if each.fix:
            print(f"{'':<15}fix: {each.fix}")
    raise Exit(any(each.level == "problem" for each in findings))
