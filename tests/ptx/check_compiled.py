"""Runs the PTX that Triton compiles for sm_90 in the emulator, and compares the results. It needs no GPU.

`python check_compiled.py [WORD ...]` runs the cases whose names hold one of the words, or else all.
"""

import sys
from functools import partial
from pathlib import Path


def main(words: list[str]) -> int:
    from tests.ptx.cases import FAULTS, all_cases
    from tests.ptx.comparison import catches, judge

    checks = {name: partial(judge, case) for name, case in all_cases().items()}
    checks |= {f"catches {name}": partial(catches, fault) for name, fault in FAULTS.items()}
    chosen = {name: check for name, check in checks.items() if not words or any(w in name for w in words)}
    if not chosen:
        sys.exit(f"no case's name holds any of {words}; the names are:\n" + "\n".join(checks))
    print("Emulated on the CPU, not run on a GPU.")
    held = 0
    for name, check in chosen.items():
        holds, details = check()
        held += holds
        print(f"{'ok  ' if holds else 'FAIL'} {name:46} {details}", flush=True)
    print(f"{held}/{len(chosen)} hold")
    return int(held < len(chosen))


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))  # a script does not see its own package
    sys.exit(main(sys.argv[1:]))
